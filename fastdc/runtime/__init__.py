"""Where and how work runs: devices, threads, ranks, checkpoints, progress and the step runner."""
