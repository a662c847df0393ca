from confluent_kafka.admin import ConfigResource

from headrace_lab import Kafka
from tests.support.ledger_load import Load


def test_losing_the_leader_of_three_brokers_under_load_loses_nothing(make_pipeline):
    with Kafka(3) as kafka:
        pipeline, client = make_pipeline(kafka=kafka), kafka.admin_client()
        pipeline.retry_quickly()
        with Load(pipeline).running() as load:
            pipeline.start()
            partition = client.list_topics(timeout=60).topics[pipeline.topic].partitions[0]
            [settings] = client.describe_configs([ConfigResource("TOPIC", pipeline.topic)]).values()
            assert (len(partition.replicas), settings.result()["min.insync.replicas"].value) == (3, "2")
            kafka.brokers[partition.leader - 1].kill()
            load.await_written()
            load.await_flowing()
        pipeline.stop()
