"""The ways to solve a ridge regression."""
