"""Asks capture for copies of tables, and loads them or compares them with the target."""
