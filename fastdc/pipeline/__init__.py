"""The stages of a fit in order, and the configuration that they read."""
