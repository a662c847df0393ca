"""Makes this process the only writer of a target's position, and brings the metadata schema up to date."""

import re
from importlib import resources

from psycopg import RawCursor, sql

from headrace.applier.state.store import MINE, RECORDS, RESOLUTIONS, MetadataStore
from headrace.module.postgres.compose import compose
from headrace.module.postgres.database import one
from headrace.policy.errors.exceptions import FormatTooNew, Superseded
from headrace.spec.base import fingerprint
from headrace.spec.handler import Edge

_ONE_AT_A_TIME = "SELECT pg_advisory_xact_lock(hashtext('headrace migrations'), 0)"
_END_HOLDER = """
    SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE granted AND pid <> pg_backend_pid()
    AND (locktype, classid, objid, objsubid) = ('advisory', hashtext('headrace')::oid, %s::oid, 2)
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_HAS_SUCCESSOR = """
    SELECT true FROM {positions} WHERE (graph, target) = ({graph}, {target}) AND process_id <> {process}
    AND coalesce((position ->> 'claims')::int8 >= {claims}, true)
"""
_CLAIM = """
    INSERT INTO {positions} VALUES ({graph}, {target}, {process}, '{{}}')
    ON CONFLICT (graph, target) DO UPDATE SET process_id = excluded.process_id
"""
_HAS_SIBLING = "SELECT true FROM {positions} WHERE graph = {graph} AND position -> 'hasOwnId' = 'false'"
_MOVE_RECORDS = """
    WITH moved AS (UPDATE {records} SET source_id = {own} WHERE {mine} RETURNING gradely_id, change_vector_seq)
    UPDATE {resolutions} SET source_id = {own}
    WHERE source_id = {shared} AND (gradely_id, change_vector_seq) IN (TABLE moved);
    UPDATE {displaced} SET source_id = {own} WHERE {mine}
"""


def take_over(store: MetadataStore, earlier_claims: int) -> None:
    """Fences out the predecessor, ending its backend if it is frozen. `earlier_claims` is 0 in a new process."""
    database = store.database
    if earlier_claims and store.exists() and one(database, store.statement(_HAS_SUCCESSOR, claims=earlier_claims)):
        raise Superseded(Edge.APPLIER_TARGET, "Superseded", "A newer applier has taken over.")
    lock = int(fingerprint(store.schema, store.key)[:7], 16)
    database.execute(_END_HOLDER, [lock])
    database.execute("SELECT pg_advisory_lock(hashtext('headrace'), %s::int4)", [lock])
    # Only now, since a predecessor may have frozen in the middle of it.
    _migrate(store)
    with database.transaction():
        # Were a crash to undo the claim, this applier would take its predecessor for its successor.
        database.execute("SET LOCAL synchronous_commit = local")
        database.execute(_ONE_AT_A_TIME)
        database.execute(store.statement(_CLAIM))
        store.load()
        position, earlier_id = store.position, store.records_id
        # The first target of a graph to come here keeps the source's id. A later one takes its own records along.
        is_new = position.has_own_id is None
        position.claim(bool(one(database, store.statement(_HAS_SIBLING)) if is_new else position.has_own_id))
        if earlier_id and store.records_id != earlier_id:
            _move_records(store, earlier_id)
        save = store.statement("UPDATE {positions} SET position = $1" + MINE)
        RawCursor(database).execute(save, [position.model_dump_json()])
    store.note_commit()


def _move_records(store: MetadataStore, shared_id: int) -> None:
    tables = {it.destination for it in store.tables.values()}
    template = "source_id = {} AND (table_schema, table_name) IN (SELECT * FROM unnest({}::text[], {}::text[]))"
    mine = compose(template, shared_id, [it.schema for it in tables], [it.name for it in tables])
    names = {
        "records": store.own(RECORDS),
        "resolutions": store.own(RESOLUTIONS),
        "displaced": store.own("displaced_rows"),
    }
    store.database.execute(store.statement(_MOVE_RECORDS, own=store.records_id, shared=shared_id, mine=mine, **names))


def _migrate(store: MetadataStore) -> None:
    database, schema = store.database, sql.Identifier(store.schema).as_string()
    scripts = sorted(resources.files(__package__).joinpath("migrations").iterdir(), key=lambda it: it.name)
    with database.transaction():
        database.execute(_ONE_AT_A_TIME)
        latest = compose("SELECT max(version) FROM {}", store.own("migrations"))
        version = (store.exists() and one(database, latest)) or 0
        if version > len(scripts):
            raise FormatTooNew(Edge.APPLIER_TARGET, f"Schema {store.schema}")
        for script in scripts[version:]:
            text = script.read_text()
            # PostgreSQL wants CREATE on the database for this statement even when the schema is there.
            if one(database, "SELECT to_regnamespace(%s)::oid", [schema]):
                text = text.replace("CREATE SCHEMA IF NOT EXISTS grdl;", "")
            database.execute(re.sub(r"\bgrdl\b", lambda _: schema, text).encode())
