"""EGAE-JOCAS.

Beside the paper, read `network` (Eq. 5), `ops.adjacency_loss` (Eq. 7) and `alternation` (Eqs. 13 to 15).
`imitation` sets the fast preset's first layer, and `training` runs either preset from end to end.
"""
