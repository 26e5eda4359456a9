"""Every public feature, timed beside its best peer or its floor, on inputs that no default was chosen on."""
