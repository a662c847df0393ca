"""What both modules need of PostgreSQL: connections, composed SQL, types and comparisons."""
