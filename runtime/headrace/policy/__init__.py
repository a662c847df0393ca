"""Decisions without I/O: what an error is, which handler takes it, and what state follows."""
