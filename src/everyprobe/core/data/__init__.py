"""Matrices, their columns, and the folds of their rows."""
