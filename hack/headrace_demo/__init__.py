"""The demo behind `make demo`: replicate, break, handle, repair and verify."""
