"""The audit of rows that arrive in batches."""
