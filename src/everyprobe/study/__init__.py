"""Sweeps of learners over simulated and recorded sources, and verdicts on the thesis's claims."""
