"""`verify` goes range by range beside the stream, for every kind of key, and finds just the rows that differ."""

import json
import threading

import pytest

from headrace.stream.frames import decode_record, unpack_body
from headrace_lab import PostgreSQL
from tests.support.ranges import LARGE, SMALL_RANGES, churning, start_copied

WORD = "(ARRAY['a', 'B', '_c', 'É'])[{0} % 4 + 1] || {0}"
HMAC = {"name": "id", "formula": "md5(value)"}


def findings(pipeline, *words, expect=0):
    results = pipeline.cli_json("verify", *words, expect=expect)
    assert not [it for it in results if it.get("message")]
    return {it["table"].removeprefix("public."): sorted(row["kind"] for row in it.get("sample", ())) for it in results}


def topic_bytes(pipeline):
    return sum(len(it.value()) for it in pipeline.records(""))


def test_each_kind_of_key_is_compared_and_mended_exactly_while_rows_change_and_move(pipeline):
    keys = {
        "same": ("text PRIMARY KEY", "text PRIMARY KEY"),
        "sorted_otherwise": ('text COLLATE "C" PRIMARY KEY', 'text COLLATE "und-x-icu" PRIMARY KEY'),
        "of_extension": ("citext PRIMARY KEY", "citext PRIMARY KEY"),
        "mapped_here": ("text PRIMARY KEY", "text PRIMARY KEY"),
        "full_identity": ("text PRIMARY KEY", "text PRIMARY KEY"),
        "keyless": ("text", "text"),
    }
    for side, database in enumerate((pipeline.source, pipeline.target)):
        database.admin("CREATE EXTENSION citext")
        database(*(f"CREATE TABLE {name} (id {it[side]}, v int, large text)" for name, it in keys.items()))
    pipeline.source(*(f"ALTER TABLE {it} REPLICA IDENTITY FULL" for it in ("full_identity", "keyless")))
    fill = f"INSERT INTO {{}} SELECT {WORD.format('n')}, n, {LARGE} FROM generate_series(0, 69, 2) n"
    pipeline.source(*map(fill.format, keys))
    pipeline.spec["targets"][0]["mappings"] = [{"table": "mapped_here", "columns": [HMAC]}]
    pipeline.start(environment=SMALL_RANGES)
    copied = pipeline.copied_rows()

    with churning(pipeline.source, list(keys), WORD):
        assert findings(pipeline) == {it: [] for it in keys}
        for table in keys:
            altered, deleted = (f"md5('{it}')" if table == "mapped_here" else f"'{it}'" for it in ("_c62", "a64"))
            pipeline.target(
                f"UPDATE {table} SET v = -1 WHERE id = {altered}; DELETE FROM {table} WHERE id = {deleted};"
                f" INSERT INTO {table} VALUES ('by hand', 0, '')"
            )
        expected = {it: ["different", "extra", "missing"] for it in keys}
        assert findings(pipeline, expect=1) == expected | {"keyless": ["extra", "extra", "missing", "missing"]}
        assert all(it["repaired"] for it in pipeline.cli_json("verify", "--repair", "--yes"))
    pipeline.await_equal(*(keys.keys() - {"mapped_here"}))
    pipeline.await_sync("True")
    assert pipeline.copied_rows() == copied


def test_rows_that_cannot_be_mended_range_by_range_are_mended_together(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY, v int UNIQUE)")
    pipeline.source("INSERT INTO t SELECT n, n FROM generate_series(1, 9) n")
    pipeline.start(environment=SMALL_RANGES)
    pipeline.target("DELETE FROM t WHERE id IN (1, 9); INSERT INTO t VALUES (1, 9), (9, 1)")
    [found] = pipeline.cli_json("verify", "--repair", "--yes")
    assert (found["differences"], found["repaired"]) == (2, True)
    pipeline.await_equal()
    assert pipeline.conflicts() == []


def test_a_key_that_capture_masks_reaches_kafka_in_no_bound(pipeline):
    pipeline.both("CREATE TABLE people (id text PRIMARY KEY, v int, large text)")
    pipeline.source("INSERT INTO people SELECT 'secret-' || n, n, '' FROM generate_series(1, 20) n")
    pipeline.spec["source"]["mappings"] = [{"table": "people", "columns": [HMAC]}]
    pipeline.start(environment=SMALL_RANGES)
    pipeline.target("DELETE FROM people WHERE v = 7; INSERT INTO people VALUES ('by hand', 0, '')")
    assert findings(pipeline, expect=1) == {"people": ["extra", "missing"]}

    requests = [json.loads(it.value()) for it in pipeline.records("-control")]
    assert [it for it in requests if it.get("span", {}).get("after")]
    assert "secret-" not in str(requests)
    assert not [it for it in messages_of(pipeline) if b"secret-" in it]


def messages_of(pipeline):
    return [it for record in pipeline.records("") for it in unpack_body(decode_record(record.value())[1])[0]]


def test_a_composite_key_and_partitions_are_cut_at_the_same_rows_on_both_sides(pipeline):
    pipeline.both(
        "CREATE TABLE t (v int, day date, id int, twice int GENERATED ALWAYS AS (v * 2) STORED, PRIMARY KEY (day, id))"
        " PARTITION BY HASH (id)",
        *(f"CREATE TABLE t_{it} PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER {it})" for it in range(2)),
    )
    pipeline.source("INSERT INTO t SELECT n, '2020-01-01'::date + n % 4, n / 4 FROM generate_series(1, 40) n")
    pipeline.start(environment=SMALL_RANGES)
    [equal] = pipeline.cli_json("verify")
    assert (equal["rows"], equal.get("unchecked", [])) == (40, [])
    pipeline.target("DELETE FROM t WHERE v IN (1, 40); INSERT INTO t VALUES (0, '2019-01-01', 0), (0, '2021-01-01', 0)")
    assert findings(pipeline, expect=1) == {"t": ["extra", "extra", "missing", "missing"]}


def test_only_the_surroundings_of_a_row_that_differs_go_through_kafka(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY, v text)")
    pipeline.source("INSERT INTO t SELECT n, md5(n::text) FROM generate_series(1, 300000) n")
    pipeline.start()
    copy = topic_bytes(pipeline)
    pipeline.target("UPDATE t SET v = '' WHERE id = 123456")
    assert findings(pipeline, expect=1) == {"t": ["different"]}
    assert topic_bytes(pipeline) - copy < copy / 100


def test_large_rows_after_small_ones_are_read_a_few_at_a_time(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY, v text)")
    pipeline.source("INSERT INTO t SELECT n, repeat('x', (n > 1500)::int * 500000) FROM generate_series(1, 1560) n")
    pipeline.start()
    pipeline.target("UPDATE t SET v = '' WHERE id = 1550")
    [found] = pipeline.cli_json("verify", expect=1)
    assert (found["rows"], found["differences"], found["sample"][0]["key"]) == (1560, 1, {"id": "1550"})
    assert pipeline.copied_rows() == {"public.t": 1560}


def test_a_stale_large_value_does_not_escape_by_moving_into_a_range_that_is_done(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY, v int, large text)")
    pipeline.source(f"INSERT INTO t SELECT n, n, {LARGE} FROM generate_series(1, 1500) n")
    start_copied(pipeline)
    pipeline.target("UPDATE t SET large = 'stale' WHERE id = 1500")
    with pipeline.running("verify", "-o", "json") as verify:
        pipeline.until(lambda: pipeline.metric("headrace_verified_rows_total"))
        pipeline.source("UPDATE t SET id = 0 WHERE id = 1500")
        code, printed = pipeline.outcome(verify)
    assert code == 1
    assert json.JSONDecoder().raw_decode(printed)[0][0]["differences"] == 1


def test_a_lock_on_the_target_holds_up_the_comparison_and_not_the_stream(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (id int PRIMARY KEY)")
    pipeline.source("INSERT INTO t VALUES (1)")
    pipeline.start()
    with pipeline.target.connect() as holder:
        holder.execute("BEGIN; LOCK t")
        with pipeline.running("verify", "--table", "t") as verify:
            pipeline.await_status(lambda it: "locked on the target" in str(it))
            pipeline.source("INSERT INTO other VALUES (1)")
            pipeline.await_rows("TABLE other", [(1,)])
            assert "is comparing public.t, and waits: it is locked" in " ".join(pipeline.cli("status").split())
            holder.execute("COMMIT")
            assert pipeline.outcome(verify)[0] == 0
    assert "Retrying" not in pipeline.log()


@pytest.mark.parametrize("ending", ["prepared", "awaits its standby"])
def test_a_writer_that_the_snapshot_would_miss_is_waited_for_and_one_on_another_table_is_not(make_pipeline, ending):
    with PostgreSQL(settings={"max_prepared_transactions": "1", "synchronous_commit": "local"}) as server:
        pipeline = make_pipeline(server)
        source = pipeline.source
        pipeline.both("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (id int PRIMARY KEY)")
        pipeline.start()
        with source.connect() as writer, source.connect() as bystander:
            bystander.execute("BEGIN; INSERT INTO other VALUES (1)")
            if ending == "prepared":
                writer.execute("BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'open'")
            else:
                source.admin("ALTER SYSTEM SET synchronous_standby_names = 'absent'", "SELECT pg_reload_conf()")
                waits = "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
                writer.execute("SET synchronous_commit = on")

                def write():
                    # The setting takes a moment to hold, and a commit before that does not wait.
                    while not released.is_set():
                        writer.execute("INSERT INTO t SELECT coalesce(max(id), 0) + 1 FROM t")

                released, writing = threading.Event(), threading.Thread(target=write)
                writing.start()
                pipeline.until(lambda: source.admin(waits))
                pipeline.await_rows("SELECT count(*) FROM t", source("SELECT count(*) + 1 FROM t"))
            with pipeline.running("verify", "--table", "t") as verify:
                pipeline.await_status(lambda it: "is still open" in str(it))
                if ending == "prepared":
                    writer.execute("COMMIT PREPARED 'open'")
                else:
                    released.set()
                    source.admin("ALTER SYSTEM RESET synchronous_standby_names", "SELECT pg_reload_conf()")
                    writing.join()
                assert pipeline.outcome(verify)[0] == 0
        pipeline.stop()
