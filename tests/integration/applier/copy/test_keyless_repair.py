"""Rows with no key are never doubled by a resync, and never brought back by a repair."""


def test_a_resync_never_doubles_a_keyless_table_whose_rows_it_may_not_remove(pipeline):
    def numbers():
        return {it: [n for (n,) in pipeline.target(f"SELECT n FROM {it} ORDER BY n")] for it in tables}

    tables = ("events", "archive")
    pipeline.both(*(f"CREATE TABLE {it} (n int)" for it in tables), "ALTER TABLE archive REPLICA IDENTITY FULL")
    pipeline.source(*(f"INSERT INTO {it} VALUES (1), (2), (2)" for it in tables))
    pipeline.spec["source"]["tables"].append({"name": "events", "insertOnly": True})
    pipeline.spec["targets"][0]["mappings"] = [{"table": "archive", "skipOperations": ["DELETE"]}]
    pipeline.start()
    for database in (pipeline.target, pipeline.source):
        database(*(f"ALTER TABLE {it} ADD at timestamptz DEFAULT now()" for it in tables))
    pipeline.await_fresh_status()
    assert numbers() == {it: [1, 2, 2] for it in tables}
    names = [("public", it) for it in tables]
    assert pipeline.in_sync()["status"] != "True" or pipeline.target.digests(names) == pipeline.source.digests(names)

    pipeline.cli("resync", "--yes")
    pipeline.await_catalogs_read()
    assert numbers() == {it: [1, 2, 2] for it in tables}


def test_repair_writes_no_keyless_row_that_the_source_has_since_changed(pipeline):
    pipeline.both("CREATE TABLE t (n int); ALTER TABLE t REPLICA IDENTITY FULL")
    pipeline.target("ALTER TABLE t ADD CONSTRAINT small CHECK (n < 100)")
    pipeline.handle("skip")
    pipeline.start()
    pipeline.source(
        "INSERT INTO t VALUES (101), (102), (104), (105), (105), (106)",
        "DELETE FROM t WHERE n = 101",
        "UPDATE t SET n = 103 WHERE n = 102",
        "UPDATE t SET n = 4 WHERE n = 104",
        "DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t WHERE n = 105)",
        "INSERT INTO t VALUES (1)",
    )
    pipeline.await_rows("SELECT n FROM t WHERE n = 1", [(1,)])
    pipeline.target("ALTER TABLE t DROP CONSTRAINT small")
    pipeline.cli("conflicts", "repair", "--yes")
    assert pipeline.target("TABLE t ORDER BY n") == [(1,), (4,), (103,), (105,), (106,)]
    assert pipeline.cli_json("conflicts", "list") == []
    pipeline.await_sync("True")
