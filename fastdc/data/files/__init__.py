"""Users' files: `reading.read_source` and `edges.read_edges` in, `writing.write_labels` out."""
