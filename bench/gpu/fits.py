"""Whole fits and the training step on a GPU."""
