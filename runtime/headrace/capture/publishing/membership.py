"""Adds tables to the publications and withdraws them, so that no table's lock holds up another's withdrawal."""

from typing import NamedTuple

import psycopg

from headrace.capture.catalog.tables import SourceTable
from headrace.capture.publishing.publications import SourcePublication
from headrace.capture.publishing.rights import Rights
from headrace.module.postgres.database import Database

_NO_WAIT_MS = 1
# The application's writes queue behind a change of replica identity, but not behind a change of the publication. For
# that, a wait of more than deadlock_timeout makes an autovacuum give way.
_BLOCKING_WAIT_MS, _HARMLESS_WAIT_MS = 500, 1200


class Alteration(NamedTuple):
    publication: SourcePublication
    table: SourceTable
    to_make_full: list[SourceTable]
    is_listed: bool | None
    """None if its listing is to stay as it is."""


class Membership:
    def __init__(self) -> None:
        self._turn = 0

    def alter(self, database: Database, rights: Rights, alterations: list[Alteration]) -> list[Alteration]:
        """Returns those that are still to be done. It waits for one table's lock at most, and for each in turn."""
        urgent_first = sorted(alterations, key=lambda it: not _is_urgent(it))
        left = [it for it in urgent_first if not _attempt(database, rights, it, _NO_WAIT_MS)]
        if candidates := list(filter(_is_urgent, left)) or left:
            self._turn += 1
            chosen = candidates[self._turn % len(candidates)]
            if _attempt(database, rights, chosen, _BLOCKING_WAIT_MS if chosen.to_make_full else _HARMLESS_WAIT_MS):
                left.remove(chosen)
        return left


def _is_urgent(alteration: Alteration) -> bool:
    """Whether the table is published as it is, so that its updates may be failing."""
    return alteration.is_listed is not True


def _attempt(database: Database, rights: Rights, alteration: Alteration, wait_ms: int) -> bool:
    publication, table, to_make_full, is_listed = alteration
    try:
        with database.transaction():
            database.execute("SELECT set_config('lock_timeout', %s, true)", [str(wait_ms)])
            for part in to_make_full:
                rights.set_identity_full(database, part)
            if is_listed is not None:
                rights.set_listed(database, publication.name, publication.owner_name, table, is_listed)
    except (psycopg.ProgrammingError, psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
        return False
    return True
