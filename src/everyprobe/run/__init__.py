"""Runs an audit: the pass over the rows, its checkpoints and its cluster."""
