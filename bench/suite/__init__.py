"""The wide suite: every set that the data folder's `suite.tsv` lists."""
