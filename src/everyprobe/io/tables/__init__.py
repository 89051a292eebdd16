"""Rows with named columns, and their decoding into matrices."""
