"""Prints for people and for scripts."""
