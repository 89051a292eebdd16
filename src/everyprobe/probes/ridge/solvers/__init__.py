"""The ways to solve a ridge regression. Each gives a `Solver`, or None if it gives up."""
