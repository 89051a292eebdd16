"""Words, JSON and HTML. Everything here draws results, and computes none."""
