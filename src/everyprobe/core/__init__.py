"""Moments, folds, probes and the spectrum of tasks: arithmetic on NumPy arrays, and no I/O."""
