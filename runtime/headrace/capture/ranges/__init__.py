"""Reads tables range by range beside the stream, and sends each range as it stands at its place in the stream."""
