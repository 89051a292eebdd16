"""The public calls: take any input, call the core, and return results."""
