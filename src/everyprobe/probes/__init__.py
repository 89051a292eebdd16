"""From moments to ridge probes, and their residual matrix."""
