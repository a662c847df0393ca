"""Capture beside the source's standbys: it is never counted as one, and says when one holds its stream back."""

import time

from headrace.capture.slot.replication import ReplicationStream
from headrace.module.postgres.database import Database, one
from headrace.policy.errors.exceptions import Contention
from headrace.spec.handler import Edge

_WOULD_COUNT = """
    SELECT strpos(names, '*') > 0 OR strpos(lower(names), current_setting('application_name')) > 0
    FROM current_setting('synchronous_standby_names') names
"""
_HOLDING_BACK = """
    SELECT ARRAY(SELECT name FROM string_to_table(current_setting('synchronized_standby_slots', true), ',') listed,
                      lower(btrim(listed, ' "')) name LEFT JOIN pg_replication_slots ON slot_name = name
                 WHERE (restart_lsn - '0/0' >= %s) IS NOT TRUE)
"""
_MUCH_WAL_BYTES = 16 * 2**20
_SECONDS_WITH_MUCH_WAL, _SECONDS_WITH_LITTLE = 30, 600


class SlotAdvanceDue(Exception):
    """The session is to end, so that the next can advance the slot while nothing holds it."""


def would_count_as_standby(database: Database) -> bool:
    return bool(one(database, _WOULD_COUNT))


class Confirmer:
    """Lets the slot follow Kafka. A confirmation would also release the commits that wait for a standby."""

    def __init__(self, stream: ReplicationStream, slot_lsn: int) -> None:
        self._stream = stream
        stream.confirmed_lsn = slot_lsn
        self._confirmed_at = time.monotonic()

    def confirm(self, database: Database) -> None:
        """Raises SlotAdvanceDue now and then, where capture may not confirm."""
        # Read first, so that it covers no commit made under a setting that is later than the one we see.
        lsn, waited = self._stream.durable_lsn, time.monotonic() - self._confirmed_at
        behind = lsn - self._stream.confirmed_lsn
        if behind > 0 and not would_count_as_standby(database):
            self._stream.confirm(lsn)
            self._confirmed_at = time.monotonic()
        elif behind > 0 and waited > (_SECONDS_WITH_MUCH_WAL if behind > _MUCH_WAL_BYTES else _SECONDS_WITH_LITTLE):
            raise SlotAdvanceDue


def standby_in_the_way(database: Database, lsn: int) -> Contention | None:
    """For a position that the source had passed a while ago, and that the stream has not reached."""
    if names := one(database, _HOLDING_BACK, [lsn]):
        message = (
            f"The source holds its changes back until the standby of slot {' and '.join(names)} has them, as"
            " synchronized_standby_slots asks. Bring that standby back, or take it out of the setting."
        )
        return Contention(Edge.SOURCE_CAPTURE, "StandbyBehind", message)
    return None
