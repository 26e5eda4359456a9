"""Every public feature, timed beside its best peer or its floor, on synthetic inputs of many shapes."""
