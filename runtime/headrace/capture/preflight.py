"""The source's settings and the role's attributes, as `headrace check` and capture's start both judge them."""

from collections.abc import Iterator

from headrace.capture.publishing.publications import read_owner_notes, read_publications
from headrace.capture.slot.standbys import would_count_as_standby
from headrace.module.postgres.database import Database
from headrace.spec.commands import Finding, problem, warning
from headrace.spec.module import CaptureConfig
from headrace.spec.tables import quote

_SERVER = """
    SELECT current_user::text, current_setting('wal_level'), pg_is_in_recovery(),
           current_setting('server_encoding'),
           rolsuper OR rolreplication
               OR EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')),
           current_setting('max_replication_slots')::int
               - (SELECT count(*) FROM pg_replication_slots WHERE slot_name <> %s),
           current_setting('max_slot_wal_keep_size'), to_regrole('rds_replication') IS NOT NULL
    FROM pg_roles WHERE rolname = current_user
"""


def server_findings(database: Database, config: CaptureConfig, first_start: bool) -> Iterator[Finding]:
    row = database.execute(_SERVER, [config.names.slot]).fetchall()[0]
    role, wal_level, standby, encoding, may_replicate, free_slots, wal_kept, is_rds = row
    if wal_level != "logical":
        message = f"The source's wal_level is {wal_level}; it must be logical, which takes a restart."
        yield problem("WalLevelNotLogical", message, "ALTER SYSTEM SET wal_level = logical;")
    if standby:
        yield problem("SourceIsStandby", "The source is a standby; connect to the primary.")
    if encoding == "SQL_ASCII":
        message = "The source's encoding is SQL_ASCII, so its text cannot be converted; move it to a UTF8 database."
        yield problem("EncodingUnknown", message)
    if not may_replicate:
        cure = f"GRANT rds_replication TO {quote(role)};" if is_rds else f"ALTER ROLE {quote(role)} REPLICATION;"
        yield problem("PrivilegeMissing", f"Role {role} may not replicate.", cure)
    if first_start and free_slots < 1:
        message = "The source has no free replication slot; making room for more takes a restart."
        yield problem("NoFreeSlot", message, "ALTER SYSTEM SET max_replication_slots = 20;")
    exists = config.names.publication in read_publications(database, config.names)
    if first_start and not exists and not config.source.publication.managed:
        message = (
            f"Publication {config.names.publication} does not exist; have a DBA create it, or let Headrace manage it."
        )
        yield problem("PublicationMissing", message)
    yield from _ownership_findings(database, config, first_start and exists)
    if would_count_as_standby(database):
        message = (
            "synchronous_standby_names would take capture for a standby. Capture therefore confirms nothing, and"
            " reconnects now and then to advance its slot; name the standbys to spare it that."
        )
        yield warning("AnyStandbyIsSynchronous", message)
    if wal_kept == "-1":
        message = "max_slot_wal_keep_size is unlimited, so the slot could fill the disk while capture is down."
        setting = f"max_slot_wal_keep_size = '{config.source.slot.max_retained_wal_bytes * 2 >> 20}MB'"
        yield warning("WalRetentionUnlimited", message, f"ALTER SYSTEM SET {setting}; SELECT pg_reload_conf();")


def _ownership_findings(database: Database, config: CaptureConfig, exists_before_start: bool) -> Iterator[Finding]:
    names, notes = config.names, read_owner_notes(database)
    for other in {note.graph for note in notes.values() if note.slot == names.slot} - {config.graph}:
        message = f"Slot {names.slot} belongs to graph {other}; create this graph again with another source.slot.name."
        yield problem("SlotInUse", message)
    note = notes.get(names.publication)
    if config.source.publication.managed and (note.graph != config.graph if note else exists_before_start):
        maker = f"graph {note.graph}" if note else "someone else"
        message = (
            f"Publication {names.publication} was made by {maker}; set source.publication.managed: false to use it as"
            " it is, or create this graph again with another name for it."
        )
        yield problem("PublicationInUse", message)
