"""Runs an audit: its preparation, the pass with its checkpoints and its cluster, and `finish`."""
