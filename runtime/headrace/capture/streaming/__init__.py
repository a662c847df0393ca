"""Turns the source's messages into the frames of the change topic."""
