"""From rows to the count, mean and co-moments of each block."""

from everyprobe.core.moments.accumulate import Form, moments_of
from everyprobe.core.moments.comoments import Dense, Factored, Moments, pool

__all__ = ["Dense", "Factored", "Form", "Moments", "moments_of", "pool"]
