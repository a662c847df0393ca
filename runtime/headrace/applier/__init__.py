"""The module that reads the change topic and writes one target."""
