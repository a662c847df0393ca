"""The replication slot, and the connection over which the source sends its changes."""
