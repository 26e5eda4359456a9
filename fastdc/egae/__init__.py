"""EGAE-JOCAS. Read `network` and `alternation` beside the paper, and then `training`."""
