"""Whether a manifest is valid, and whether it clashes with another."""
