"""Capture gives up a slot, or withdraws a table, on confirmed facts alone and without delay."""

import psycopg
import pytest

from headrace.capture.slot import slots
from headrace_lab import PostgreSQL
from tests.support.one_table import await_healed, our_slots, prepared, write

CREATE = "CREATE TABLE {} (id int PRIMARY KEY, v int)"


def test_locks_on_other_tables_do_not_prolong_the_withdrawal_of_one_that_lost_its_key(lab, make_pipeline):
    def takes_updates():
        try:
            return pipeline.source("UPDATE victim SET v = 2 RETURNING v")
        except psycopg.errors.ObjectNotInPrerequisiteState:
            return False

    others = [f"other_{number}" for number in range(5)]
    with PostgreSQL(lab.source.version) as server:
        pipeline = make_pipeline(server)
        pipeline.both(*map(CREATE.format, [*others, "victim", "locked"]))
        pipeline.source("INSERT INTO victim VALUES (1, 1)")
        pipeline.start()
        capture = pipeline.process("capture")
        capture.suspend()
        pipeline.source(*(f"ALTER TABLE {it} DROP CONSTRAINT {it}_pkey" for it in others), "TRUNCATE locked")
        with pipeline.source.connect() as holder, holder.transaction():
            holder.execute(f"LOCK {', '.join(others)}, locked")
            pipeline.source("ALTER TABLE victim DROP CONSTRAINT victim_pkey")
            assert not takes_updates()
            capture.resume()
            pipeline.until(takes_updates)
        pipeline.until(lambda: len(pipeline.source.admin("TABLE pg_publication_rel")) == 1)
        pipeline.stop()


@pytest.mark.parametrize("version", [17, 18])
def test_the_publication_is_older_than_the_slot_and_a_slot_made_before_it_is_replaced(make_pipeline, version):
    def may_predate():
        with graph.source.connect() as source:
            return slots.may_predate(source, graph.name, [graph.name])

    with PostgreSQL(version) as server:
        graph = prepared(make_pipeline(server))
        graph.start()
        assert not may_predate()
        published = graph.source.admin("SELECT oid FROM pg_publication")
        graph.kill("capture")
        await_healed(graph)
        assert graph.source.admin("SELECT oid FROM pg_publication") == published
        graph.stop()

        graph = prepared(make_pipeline(server))
        graph.spec["source"]["publication"]["managed"] = False
        graph.source.admin(f"SELECT pg_create_logical_replication_slot('{graph.name}', 'pgoutput')")
        write(graph)
        graph.source(f"CREATE PUBLICATION {graph.name} FOR TABLE t")
        assert may_predate()
        graph.start(wait=False)
        await_healed(graph)
        graph.stop()


def test_an_aborted_capture_lets_go_of_the_wal_past_its_limit(pipeline):
    graph = prepared(pipeline)
    graph.spec["source"]["slot"]["maxRetainedWal"] = "64Mi"
    graph.spec["source"]["mappings"] = [{"table": "t", "columns": [{"name": "id", "formula": "value + 0 // value"}]}]
    graph.start()
    graph.source("INSERT INTO t VALUES (0)", "DELETE FROM t WHERE id = 0")
    graph.await_error("FormulaFailed")
    graph.source.admin("SELECT pg_logical_emit_message(true, 'test', repeat('x', 70000000))")
    graph.until(lambda: our_slots(graph) == [])
    graph.await_sync("False", "maxRetainedWal", may_abort=True)
    graph.cli("resume")
    await_healed(graph)


def test_a_slot_of_another_kind_that_has_taken_our_slots_name_is_left_alone(pipeline):
    graph = prepared(pipeline)
    graph.start()
    with graph.stopped():
        graph.until(lambda: our_slots(graph) == [(False,)])
        graph.source.admin(*(f"SELECT pg_{it}_replication_slot('{graph.name}')" for it in ("drop", "create_physical")))
    graph.await_error("SlotInUse")
    graph.source.admin(f"SELECT pg_drop_replication_slot('{graph.name}')")
    await_healed(graph)
