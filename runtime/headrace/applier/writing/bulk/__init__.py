"""Writes a batch with a few statements for each table."""
