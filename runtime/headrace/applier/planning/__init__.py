"""Turns the stream's messages into batches, with a plan for each change. It writes nothing."""
