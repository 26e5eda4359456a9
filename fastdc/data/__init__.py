"""Rows, scaling, readers and the model file."""
