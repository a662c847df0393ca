"""What the applier stores on the target: its position, each table's state, and the conflict table."""
