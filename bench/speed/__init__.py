"""pytest-benchmark groups: run `pytest bench/speed`."""
