"""What travels between capture and the appliers, and how Kafka carries it."""
