"""MDEC, with IDEC and DEC.

Beside the paper, read `network`, `autoencoder` (its pre-training), `objective` (Eq. 9) and `algorithm1`.
`first_network` and `imitation` hold what the other presets do differently, and `training` picks one way.
"""
