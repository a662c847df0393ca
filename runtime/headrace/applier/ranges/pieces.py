"""What has come so far of a table that is sent in pieces, and the target's digest of such a table."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

from headrace.applier.copy.stage import Stage
from headrace.applier.planning.plans import Plan
from headrace.applier.state.store import MetadataStore
from headrace.applier.target.search_path import users_path
from headrace.module.postgres.compose import Sql, compose
from headrace.module.postgres.copy_out import copy_out
from headrace.policy.errors.exceptions import HeadraceError
from headrace.rows import lines_of
from headrace.stream.ranges import sum_of

Connect = Callable[[], AbstractContextManager[MetadataStore]]

_BEGIN = """
    BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL lock_timeout = '100ms'; SET LOCAL enable_seqscan = on;
    LOCK {} IN ACCESS SHARE MODE; SELECT 1
"""


class TargetSum:
    """Of the table as it is when this is made. It is read over another connection, while the stream goes on."""

    def __init__(self, connect: Connect, plan: Plan, query: Sql) -> None:
        self.total: int | None = None
        """None if it could not be read. A comparison of rows then meets the error again, and reports it."""
        self.is_cancelled = False
        self._has_snapshot = threading.Event()
        self._thread = threading.Thread(target=self._read, args=(connect, plan, query), name="digest", daemon=True)
        self._thread.start()
        self._has_snapshot.wait()

    @property
    def is_done(self) -> bool:
        return not self._thread.is_alive()

    def _read(self, connect: Connect, plan: Plan, query: Sql) -> None:
        try:
            with suppress(HeadraceError), connect() as store:
                store.database.execute(compose(_BEGIN, plan.table.rows))
                self._has_snapshot.set()
                total = 0
                with users_path(store.database, plan.table.runs_users_code):
                    for block, _ in copy_out(store.database, query):
                        if self.is_cancelled:
                            raise _Cancelled
                        total += sum_of(lines_of(block))
                self.total = total
        except _Cancelled:
            pass
        finally:
            self._has_snapshot.set()


class _Cancelled(Exception):
    pass


@dataclass
class Pieces:
    stage: Stage | None = None
    total: int = 0
    """The source's digest."""
    ours: TargetSum | None = None
