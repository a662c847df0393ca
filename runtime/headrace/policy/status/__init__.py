"""Derives the status of a graph and of its handlers from the modules' reports."""
