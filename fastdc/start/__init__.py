"""The start: a partition found without any network, which training then learns and refines."""
