"""What kind an error is, and which handler takes it."""
