"""The target's transactions, in which rows, records and position commit together."""
