"""Arrays, tables and saved files, in and out."""
