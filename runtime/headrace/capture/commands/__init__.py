"""Capture's side of the command line."""
