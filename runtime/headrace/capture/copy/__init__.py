"""Answers the appliers' requests for copies of tables."""
