"""From rows to the count, mean and co-moments of each block."""

from everyprobe.moments.accumulate import BlockMoments, Form, moments_of
from everyprobe.moments.comoments import Dense, Factored, Moments, pool

__all__ = ["BlockMoments", "Dense", "Factored", "Form", "Moments", "moments_of", "pool"]
