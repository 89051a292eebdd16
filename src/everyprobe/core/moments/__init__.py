"""From rows to the count, mean and co-moments of each block."""
