"""Saved results, accumulators and learners."""
