"""The module that reads the source and writes the change topic."""
