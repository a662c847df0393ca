"""From a red edge to a verified target: conflicts, skip and resume."""

LIMIT = "ALTER TABLE t ADD CONSTRAINT small CHECK (n < 100)"
NO_LIMIT = "ALTER TABLE t DROP CONSTRAINT small"


def records(pipeline, *words):
    return pipeline.cli_json("conflicts", "list", *words)


def start_with_limit(pipeline, columns="id int PRIMARY KEY, n int", *, skipping=True):
    pipeline.both(f"CREATE TABLE t ({columns})")
    pipeline.target(LIMIT)
    if "KEY" not in columns:
        pipeline.source("ALTER TABLE t REPLICA IDENTITY FULL")
    if skipping:
        pipeline.handle("skip")
    pipeline.start()


def await_skipped(pipeline, count):
    pipeline.await_status(lambda status: status["skipped"] == count, may_abort=False)


def test_repair_brings_rows_over_as_they_are_now(pipeline):
    start_with_limit(pipeline)
    pipeline.source(
        "INSERT INTO t VALUES (1, 101), (2, 102), (3, 3), (4, 104)", "UPDATE t SET id = 30, n = 130 WHERE id = 3"
    )
    pipeline.source("UPDATE t SET n = 201 WHERE id = 1", "DELETE FROM t WHERE id = 4")
    await_skipped(pipeline, 5)
    assert "headrace conflicts repair" in pipeline.cli("status")
    [verified] = pipeline.cli_json("verify", expect=1)
    assert (verified["differences"], verified["unexplained"]) == (4, 0)

    [refused] = pipeline.cli_json("conflicts", "repair", "--yes", expect=1)
    assert refused["stillOpen"] >= 4
    pipeline.target(NO_LIMIT)
    assert "Nothing was changed" in pipeline.cli("conflicts", "repair", "--dry-run")
    assert "give --yes" in pipeline.cli("conflicts", "repair", expect=2)
    assert pipeline.target("TABLE t") == [(3, 3)]

    pipeline.cli("conflicts", "repair", "--yes")
    assert pipeline.target("TABLE t ORDER BY id") == [(1, 201), (2, 102), (30, 130)]
    assert "equal" in pipeline.cli("verify")
    assert pipeline.await_in_sync()["skipped"] == 0
    assert records(pipeline) == []
    assert [(it["resolution"], bool(it["resolvedAt"])) for it in records(pipeline, "--state=all")] == [
        ("repaired", True)
    ] * 5


def test_records_are_filtered_paged_shown_and_discarded(pipeline):
    start_with_limit(pipeline, "id int PRIMARY KEY, n int, note text")
    pipeline.target("INSERT INTO t VALUES (9, 9)")
    pipeline.source(
        r"INSERT INTO t SELECT g, 100, E'[bold]\x1b[2J' FROM generate_series(1, 3) g", "INSERT INTO t VALUES (9, 0)"
    )
    await_skipped(pipeline, 4)
    ids = [it["id"] for it in records(pipeline)]
    assert f"--after {ids[1]}" in pipeline.cli("conflicts", "list", "--limit=2")
    assert [it["id"] for it in records(pipeline, "--after", ids[1])] == ids[2:]
    assert [it["id"] for it in records(pipeline, "--error=pk", "--opcode=insert", "--table=T", "--since=1h")] == ids[3:]
    assert records(pipeline, "--since=2999-01-01") == []
    assert r'"[bold]\u001b[2J"' in pipeline.cli("conflicts", "show", pipeline.name, ids[0])
    assert "no record matches" in pipeline.cli("conflicts", "show", "1:1", expect=2)

    pipeline.cli("conflicts", "discard", ids[0], "--yes")
    await_skipped(pipeline, 3)
    pipeline.cli("conflicts", "discard", "--yes")
    pipeline.await_in_sync()
    assert pipeline.target("SELECT id, n FROM t") == [(9, 9)]
    pipeline.stop()
    assert [it["resolution"] for it in records(pipeline, "--state=resolved")] == ["discarded"] * 4


def test_a_keyless_row_arrives_once_however_it_is_brought_over(pipeline):
    start_with_limit(pipeline, "n int", skipping=False)
    pipeline.source("INSERT INTO t VALUES (101)")
    pipeline.await_state("Aborted")
    assert "headrace resume" in pipeline.cli("conflicts", "repair", "--yes", expect=1)
    pipeline.target(NO_LIMIT)
    pipeline.cli("resume")
    pipeline.await_state("Healthy")
    pipeline.await_rows("TABLE t", [(101,)])
    assert pipeline.cli_json("conflicts", "repair", "--yes") == []

    pipeline.target(f"{LIMIT} NOT VALID")
    pipeline.source("INSERT INTO t VALUES (102)")
    pipeline.await_state("Aborted")
    pipeline.cli("skip")
    pipeline.await_state("Healthy")
    await_skipped(pipeline, 1)
    pipeline.target(NO_LIMIT)
    for _ in range(2):
        pipeline.cli("conflicts", "repair", "--yes")
    assert pipeline.target("TABLE t ORDER BY n") == [(101,), (102,)]
    assert [it["resolution"] for it in records(pipeline, "--state=all")] == ["applied", "repaired"]


def test_a_key_that_capture_hashes_is_mended_by_resync_and_not_by_repair(pipeline):
    pipeline.spec["source"]["mappings"] = [{"table": "t", "columns": [{"name": "id", "formula": "sha256(value)"}]}]
    start_with_limit(pipeline, "id text PRIMARY KEY, n int")
    pipeline.source("INSERT INTO t VALUES ('a', 101), ('b', 1)")
    await_skipped(pipeline, 1)
    pipeline.target(NO_LIMIT)
    assert "resync --table" in pipeline.cli("conflicts", "repair", "--yes", expect=1)
    assert pipeline.target("SELECT n FROM t") == [(1,)]

    pipeline.cli("resync", "--table", "t", "--yes")
    pipeline.await_rows("SELECT n FROM t ORDER BY n", [(1,), (101,)])
    assert [it["resolution"] for it in records(pipeline, "--state=all")] == ["resynced"]


def test_two_skips_pass_two_bad_vectors_of_one_transaction(pipeline):
    start_with_limit(pipeline, skipping=False)
    assert "nothing to skip" in pipeline.cli("skip", expect=1)
    pipeline.source("INSERT INTO t VALUES (1, 1), (2, 102), (3, 3), (4, 104), (5, 5)")
    first = pipeline.await_error("ConstraintViolation")["vector"]
    assert f"headrace skip {pipeline.name}" in pipeline.cli("status")
    pipeline.cli("skip")
    pipeline.until(lambda: any(error["vector"] != first for error in pipeline.errors().values()))
    assert pipeline.target("TABLE t") == []

    pipeline.kill("applier/copy")
    pipeline.cli("skip", "--target", "copy")
    pipeline.await_status(lambda status: status["skipped"] == 2)
    assert pipeline.target("SELECT id FROM t ORDER BY id") == [(1,), (3,), (5,)]
    assert pipeline.conflicts("vector_data -> 'new' ->> 'id', error_handle_action") == [("2", "C"), ("4", "C")]


def test_skip_passes_a_vector_that_stopped_capture(pipeline):
    pipeline.spec["source"]["mappings"] = [{"table": "t", "columns": [{"name": "n", "formula": "100 / value"}]}]
    start_with_limit(pipeline, skipping=False)
    pipeline.source("INSERT INTO t VALUES (1, 0), (2, 50)")
    pipeline.await_state("Aborted")
    assert "capture" in pipeline.cli("skip")
    pipeline.await_status(lambda status: status["skipped"] == 1)
    assert pipeline.target("TABLE t") == [(2, 2)]
    assert [it["errorCode"] for it in records(pipeline)] == ["T"]
