"""The replication slot, and the identity of the server that holds it."""

from typing import NamedTuple

from psycopg import sql

from headrace.module.postgres.database import Database, one
from headrace.policy.errors.exceptions import Contention, NotReady
from headrace.spec.base import fingerprint
from headrace.spec.handler import Edge
from headrace.spec.report import SourceIdentity
from headrace.stream.pgoutput import format_lsn, parse_lsn


class SlotState(NamedTuple):
    other_database: int | None
    """The database to which it belongs, unless that is this one."""
    is_usable: bool
    is_invalidated: bool
    confirmed_lsn: int
    retained_bytes: int
    holder: int | None
    holder_name: str | None


class System(NamedTuple):
    system_id: int
    database_oid: int
    timeline: int
    lsn: int
    started: float


_SLOT = """
    SELECT CASE WHEN database <> current_database() THEN datoid END, plugin IS NOT DISTINCT FROM 'pgoutput',
           wal_status IS NOT DISTINCT FROM 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL,
           coalesce(confirmed_flush_lsn - '0/0', 0)::int8, coalesce(pg_current_wal_lsn() - restart_lsn, 0)::int8,
           active_pid, (SELECT application_name FROM pg_stat_get_activity(active_pid) WHERE active_pid IS NOT NULL)
    FROM pg_replication_slots s WHERE slot_name = %s
"""
# A copy whose capture is frozen or cut off would keep its snapshot and its locks for ever.
_END_STRAYS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = %s AND usename = session_user
    AND datname = current_database() AND (backend_xmin IS NOT NULL OR backend_type = 'walsender')
    AND backend_start < (SELECT backend_start FROM pg_stat_get_activity(pg_backend_pid()))
"""


def reader_name(graph: str) -> str:
    """The application_name by which a capture knows its own predecessor."""
    return f"headrace capture {fingerprint(graph)}"


def read_slot(database: Database, name: str) -> SlotState | None:
    row = database.execute(_SLOT, [name]).fetchone()
    return SlotState(row[0], row[1] and not row[2], *row[2:]) if row else None


def retained_bytes(database: Database, name: str) -> int:
    return slot.retained_bytes if (slot := read_slot(database, name)) else 0


def free_slot(database: Database, name: str, graph: str, former_database: int | None = None) -> SlotState | None:
    """Ends a predecessor's hold on the source, and returns the slot as it then is."""
    slot = read_slot(database, name)
    if slot and slot.other_database not in (None, former_database):
        raise slot_in_use(name, "another database")
    if slot and slot.holder and slot.holder_name not in (None, reader_name(graph)):
        raise slot_in_use(name, "another reader")
    database.execute(_END_STRAYS, [reader_name(graph)])
    if slot and slot.holder:
        database.execute("SELECT pg_terminate_backend(%s, 5000)", [slot.holder])
        slot = read_slot(database, name)
        if slot and slot.holder:
            raise Contention(
                Edge.SOURCE_CAPTURE, "SlotBusy", f"Waiting for an earlier capture to let go of slot {name}."
            )
    return slot


def slot_in_use(name: str, user: str) -> NotReady:
    message = f"Slot {name} is in use by {user}; create this graph again with another source.slot.name."
    return NotReady(Edge.SOURCE_CAPTURE, "SlotInUse", message)


def create_slot(replication: Database, name: str) -> int:
    """Waits for the transactions that are writing now, and returns the LSN at which the slot starts."""
    failover = ", FAILOVER" if replication.info.server_version >= 170000 else ""
    statement = sql.SQL("CREATE_REPLICATION_SLOT {} LOGICAL pgoutput (SNAPSHOT 'nothing'{})")
    created = replication.execute(statement.format(sql.Identifier(name), sql.SQL(failover))).fetchall()
    return parse_lsn(created[0][1])


def drop_slot(database: Database, name: str) -> None:
    database.execute(
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = %s", [name]
    )


def advance_slot(database: Database, name: str, lsn: int) -> None:
    database.execute("SELECT pg_replication_slot_advance(%s, %s)", [name, format_lsn(lsn)])


def may_predate(database: Database, name: str, publications: list[str]) -> bool:
    """Whether the slot may have WAL to read from a time when one of the publications did not exist."""
    query = """
        SELECT count(*) < cardinality(%(publications)s::text[]) FROM pg_publication p, pg_replication_slots s
        WHERE pubname = ANY (%(publications)s) AND slot_name = %(slot)s AND age(p.xmin) > age(s.catalog_xmin)
    """
    return bool(one(database, query, {"publications": publications, "slot": name}))


def is_database(database: Database, known: SourceIdentity) -> bool:
    query = "SELECT system_identifier, oid FROM pg_control_system(), pg_database WHERE datname = current_database()"
    system_id, oid = database.execute(query).fetchall()[0]
    return (system_id % 2**64, oid) == (known.system_id, known.database_oid)


def identify(database: Database, replication: Database) -> System:
    system_id, timeline, lsn, _ = replication.execute("IDENTIFY_SYSTEM").fetchall()[0]
    oid = one(database, "SELECT oid FROM pg_database WHERE datname = current_database()")
    started = one(database, "SELECT extract(epoch FROM pg_postmaster_start_time())::float8")
    return System(int(system_id), oid, int(timeline), parse_lsn(lsn), started)


def timeline_ends(replication: Database, timeline: int) -> dict[int, int]:
    """Where each ancestor of the timeline was left."""
    if timeline == 1:
        return {}
    history = replication.execute(sql.SQL("TIMELINE_HISTORY {}").format(timeline)).fetchall()[0][1]
    entries = (line.split() for line in history.splitlines())
    return {int(entry[0]): parse_lsn(entry[1]) for entry in entries if entry and entry[0].isdigit()}
