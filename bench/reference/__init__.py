"""Plain PyTorch versions of the mathematics: the baseline and the tests' oracle. Imports nothing of fastdc."""
