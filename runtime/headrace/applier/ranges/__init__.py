"""Compares tables with the source range by range, beside the stream: for `verify`, for the audit, and as proof."""
