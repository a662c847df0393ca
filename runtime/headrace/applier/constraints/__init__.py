"""Checks the foreign keys and deferrable constraints that PostgreSQL's replica mode leaves unchecked."""
