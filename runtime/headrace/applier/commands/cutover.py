"""`cutover`: waits for the target to catch up, and moves its sequences past every replicated key."""

import time
from collections.abc import Iterator
from typing import Any

from psycopg import sql

from headrace.applier.connector import TargetConnector
from headrace.applier.jobs import CommandJobs
from headrace.module.commands import Body
from headrace.module.postgres.compose import compose
from headrace.module.postgres.database import Database, one
from headrace.spec.commands import Done
from headrace.spec.report import State
from headrace.spec.tables import TableName, quote

# A sequence serves a column by ownership, or by being named in its default or in its domain's.
_SEQUENCES = """
    SELECT s.seqrelid, n.nspname::text, c.relname::text, s.seqincrement > 0, s.seqmin, s.seqmax,
           ARRAY(SELECT ARRAY[tn.nspname, t.relname, a.attname]::text[] FROM pg_attribute a
                 JOIN pg_class t ON t.oid = a.attrelid AND t.relkind IN ('r', 'p')
                 JOIN pg_namespace tn ON tn.oid = t.relnamespace JOIN pg_type y ON y.oid = a.atttypid
                 WHERE a.attrelid = ANY (%(tables)s::oid[]) AND y.typcategory = 'N' AND ((a.attrelid, a.attnum) IN (
                     SELECT refobjid, refobjsubid FROM pg_depend WHERE (classid, objid) = ('pg_class'::regclass, c.oid)
                     UNION SELECT adrelid, adnum FROM pg_attrdef d JOIN pg_depend ON objid = d.oid
                     WHERE (classid, refobjid) = ('pg_attrdef'::regclass, c.oid))
                 OR y.oid IN (SELECT objid FROM pg_depend WHERE (classid, refobjid) = ('pg_type'::regclass, c.oid))))
    FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relpersistence <> 't' ORDER BY 2, 3
"""


def catch_up(target: TargetConnector, jobs: CommandJobs, body: Body) -> Iterator[Done | None]:
    with target.reading() as store:
        while store.position.applied_lsn <= body["lsn"] or jobs.reporter.state.report.state == State.COPYING:
            jobs.require_running()
            yield None
            time.sleep(0.1)
            if store.exists():
                store.load()
        # The applier's own commits do not wait for the disk; this one does, and so for all before it.
        with store.database.transaction():
            store.database.execute("SET LOCAL synchronous_commit = on")
            store.database.execute("SELECT pg_logical_emit_message(true, 'headrace', 'caught up')")
    yield Done(message=f"Target {target.config.target.name} has all that the source had committed.")


def set_sequences(target: TargetConnector, body: Body) -> Iterator[Done]:
    with target.reading() as store:
        database, planner = store.database, target.planner(store)
        database.execute("SET synchronous_commit = on")
        sent = {
            planner.mappings.destination(TableName(it["schema"], it["name"])): it["value"] for it in body["sequences"]
        }
        tables = [table.oids[0] for it in store.tables.values() if (table := planner.definitions.get(it.destination))]
        for oid, schema, name, *definition in database.execute(_SEQUENCES, {"tables": tables}).fetchall():
            sequence = TableName(schema, name)
            if (value := _next_value(database, sequence, sent.get(sequence), *definition)) is not None:
                database.execute("SELECT setval(%s::oid, %s)", [oid, value])
                yield Done(message=f"{quote(schema, name)} now follows {value}.")


def _next_value(database: Database, sequence: TableName, at_source: int | None, *definition: Any) -> int | None:
    """A sequence only ever moves forward: to the source's value, or to the last key in use, whichever is further."""
    rises, lowest, highest, columns = definition
    template = f"SELECT {'max' if rises else 'min'}({{0}}) FROM {{1}} WHERE {{0}} BETWEEN {{2}} AND {{3}}"
    queries = (compose(template, sql.Identifier(it), sql.Identifier(*table), lowest, highest) for *table, it in columns)
    if not (used := [int(it) for it in (at_source, *(one(database, it) for it in queries)) if it is not None]):
        return None
    query = compose("SELECT last_value, is_called FROM {}", sql.Identifier(*sequence))
    (present, called), value = database.execute(query).fetchall()[0], max(used) if rises else min(used)
    return value if (value > present if rises else value < present) or (value == present and not called) else None
