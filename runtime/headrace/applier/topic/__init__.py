"""Reads the change topic, and measures how much of it is still to be applied."""
