"""Headrace replicates PostgreSQL through Kafka to PostgreSQL: the data plane and the command line."""
