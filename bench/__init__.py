"""Benchmarks, peers and the plain-PyTorch reference."""
