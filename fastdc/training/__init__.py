"""Pre-training, the start, Algorithm 1 and EGAE's alternation, on one step runner."""
