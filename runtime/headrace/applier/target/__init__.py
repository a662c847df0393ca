"""The target's tables, settings and privileges, and how statements are sent to it."""
