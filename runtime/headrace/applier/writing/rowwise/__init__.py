"""Writes a batch one change at a time, to find out which changes fail."""
