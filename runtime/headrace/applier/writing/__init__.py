"""Writes a batch to the target: in bulk where that is sure to be right, and otherwise row by row."""
