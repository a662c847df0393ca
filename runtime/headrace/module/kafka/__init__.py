"""Signs a module in to Kafka."""
