"""A graph that cannot run says why and how to cure it, leaves the source as it was, and starts once it is cured."""

from headrace_lab import PgBouncer, PostgreSQL

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text)"
TRACES = """
    SELECT pubname::text FROM pg_publication
    UNION ALL SELECT slot_name::text FROM pg_replication_slots WHERE database = current_database()
"""


def await_refusal(pipeline, reason, cure, edge="source-capture"):
    def refused():
        error = pipeline.errors().get(edge, {})
        return error.get("reason") == reason and cure in error["message"]

    pipeline.until(refused, explain=pipeline.errors)
    assert edge != "source-capture" or pipeline.source.admin(TRACES) == []


def set_uri(pipeline, secret, uri):
    pipeline.secrets[secret] = {"uri": uri}
    pipeline.write_manifest()


def test_each_obstacle_is_named_with_its_cure_until_the_graph_starts_by_itself(lab, make_pipeline):
    with PostgreSQL(lab.source.version, {"wal_level": "replica"}) as server, PgBouncer(server) as pooler:
        pipeline = make_pipeline(server, server)
        source, target = pipeline.source, pipeline.target
        pipeline.both(TABLE, "CREATE TABLE keyless (a int)")
        source("INSERT INTO t VALUES (1, 'a')", "ALTER TABLE t ENABLE ROW LEVEL SECURITY")
        pipeline.retry_quickly()
        pipeline.secrets = {"source": {"url": "misnamed"}, "target": {"url": "misnamed"}}
        pipeline.start(grant=False, wait=False)
        for reason, cure, uri in (
            ("SecretMissing", "create it", None),
            ("SecretInvalid", "could load code", lambda it: f"{it.uri}?options=-csession_preload_libraries%3Dx"),
            ("AuthenticationFailed", "Correct the password", lambda it: it.uri.replace(it.password, "wrong-word")),
            ("PoolerInTheWay", "PostgreSQL itself", lambda it: it.uri.replace(server.address, pooler.address)),
        ):
            for database in (source, target) if uri else ():
                set_uri(pipeline, database.side, uri(database))
            await_refusal(pipeline, reason, cure)
            await_refusal(pipeline, reason, cure, "applier-target/copy")

        for database in (source, target):
            set_uri(pipeline, database.side, database.uri + "\n")
        await_refusal(pipeline, "PrivilegeMissing", "GRANT SET ON PARAMETER", "applier-target/copy")
        await_refusal(pipeline, "WalLevelNotLogical", "SET wal_level = logical")
        server.settings["wal_level"] = "logical"
        server.restart()
        await_refusal(pipeline, "PrivilegeMissing", "REPLICATION")
        source.grant()
        target.grant()
        pipeline.until(lambda: "keyless" in str(pipeline.errors().get("source-capture")), explain=pipeline.errors)
        source(
            "INSERT INTO keyless VALUES (1)", "UPDATE keyless SET a = 2", "ALTER TABLE keyless REPLICA IDENTITY FULL"
        )
        source.admin(f"ALTER TABLE t OWNER TO {source.owner}", "ALTER TABLE t FORCE ROW LEVEL SECURITY")
        await_refusal(pipeline, "RowSecurityActive", "BYPASSRLS")
        source.admin(f"ALTER ROLE {source.role} BYPASSRLS")
        pipeline.await_state("Healthy")
        pipeline.await_equal()
        assert "wrong-word" not in pipeline.log() and source.password not in pipeline.log()
        pipeline.stop()


def test_a_source_whose_encoding_is_unknown_is_refused(make_pipeline):
    pipeline = make_pipeline(source_options="ENCODING SQL_ASCII LOCALE 'C'")
    pipeline.both(TABLE)
    pipeline.start(wait=False)
    await_refusal(pipeline, "EncodingUnknown", "UTF8")


def test_a_graph_that_names_what_another_uses_is_told_so_and_harms_neither(make_pipeline):
    first, second = make_pipeline(), make_pipeline()
    first.spec["source"] |= {"slot": {"name": first.name}, "publication": {"name": first.name}}
    first.both(TABLE)
    second.target(TABLE)
    second.secrets["source"] = first.secrets["source"]
    first.start()
    traces = first.source.admin(TRACES)
    for number, (section, field, name, reason) in enumerate(
        (
            ("queue", "topic", first.topic, "TopicInUse"),
            ("source", "slot", first.name, "SlotInUse"),
            ("source", "publication", first.name, "PublicationInUse"),
        )
    ):
        second.spec[section][field] = {"name": name}
        second.start(wait=False)
        assert f"default/{first.name}" in second.await_error(reason)["message"]
        first.source(f"INSERT INTO t VALUES ({number})")
        first.await_equal()
        second.stop()
        del second.spec[section][field]
    assert first.source.admin(TRACES) == traces
    assert second.target("TABLE t") == []
    assert first.status()["state"] == "Healthy" and "resync" not in first.log().replace("waits for its resync", "")
