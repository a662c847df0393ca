"""Keeps the publications equal to the tables that are selected and safe to publish."""
