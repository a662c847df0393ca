"""The two resources, their status, and what the operator and the modules tell each other."""
