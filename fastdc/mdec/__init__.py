"""MDEC, with IDEC and DEC. Read `network`, `objective` and `algorithm1` beside the paper, and then `training`."""
