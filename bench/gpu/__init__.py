"""`python -m bench.gpu`: checks the kernels and whole fits on a GPU, then times them."""
