"""The mathematics in plain PyTorch: the baseline and the tests' oracle. Imports nothing of fastdc."""
