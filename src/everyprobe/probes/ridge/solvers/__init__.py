"""The ways to solve a ridge regression. Each gives a `Solver`, or None where it does not suit."""
