"""The formula language: parsed once, typed against a table, and compiled to a function of a row."""
