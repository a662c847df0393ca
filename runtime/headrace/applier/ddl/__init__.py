"""Follows both catalogs, and marks a table for a resync or as unproved when DDL may have changed its rows."""
