"""Reads graphs, handlers and Secrets from files."""
