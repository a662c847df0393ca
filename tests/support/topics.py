"""Reading a whole Kafka topic."""

from confluent_kafka import Consumer, TopicPartition

from headrace_lab import wait_until


def read_topic(kafka, topic):
    """Every record that the topic holds now."""
    consumer = Consumer({"bootstrap.servers": kafka.address, "group.id": "test", "enable.auto.commit": False})
    found = []

    def has_all():
        if missing := high - low - len(found):
            found.extend(consumer.consume(min(missing, 10_000), 1))
        return len(found) == high - low

    try:
        low, high = consumer.get_watermark_offsets(TopicPartition(topic, 0), timeout=30)
        if high > low:
            consumer.assign([TopicPartition(topic, 0, low)])
            wait_until(has_all, f"the records of {topic}")
        return found
    finally:
        consumer.close()
