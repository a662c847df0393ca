"""Reads the definitions of the selected tables from the source's catalog."""
