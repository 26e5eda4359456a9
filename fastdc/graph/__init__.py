"""Nearest neighbours, edge weights, partitions and smoothing."""
