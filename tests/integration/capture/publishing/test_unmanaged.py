"""With managed: false, Headrace uses what an admin made and changes none of it."""

from confluent_kafka.admin import NewTopic

from tests.support.one_table import TABLE


def create_topics(pipeline):
    client = pipeline.kafka.admin_client()
    topics = [NewTopic(pipeline.topic + suffix, 1) for suffix in ("", "-error", "-control")]
    for creation in client.create_topics(topics).values():
        creation.result()


def test_an_admins_topics_and_publication_are_used_and_unselected_tables_stay_out_of_kafka(pipeline):
    source = pipeline.source
    pipeline.both(TABLE)
    source("CREATE TABLE private (v text PRIMARY KEY)", "INSERT INTO t VALUES (1); INSERT INTO private VALUES ('hid')")
    pipeline.spec["source"] |= {"tables": [{"name": "t"}], "publication": {"name": "theirs", "managed": False}}
    pipeline.spec["queue"]["topic"] = {"managed": False}
    pipeline.retry_quickly()
    pipeline.start(wait=False)
    pipeline.await_error("PublicationMissing")
    source.admin("CREATE PUBLICATION theirs FOR ALL TABLES")
    pipeline.await_error("TopicMissing")
    create_topics(pipeline)
    pipeline.await_state("Healthy")
    source("INSERT INTO private VALUES ('hidden'); INSERT INTO t VALUES (2)")
    pipeline.await_equal("t")
    sent = pipeline.cli("tail", "--from-beginning", "--no-follow")
    assert "public.t" in sent and "private" not in sent and "hid" not in sent

    source.admin("DROP PUBLICATION theirs; CREATE PUBLICATION theirs FOR TABLE t WHERE (id > 1)")
    source("INSERT INTO t VALUES (0), (3)")
    pipeline.await_rows("SELECT id FROM t ORDER BY 1", [(2,), (3,)])
