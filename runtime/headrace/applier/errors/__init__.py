"""What becomes of a change that failed: the handlers' decision, and its record."""
