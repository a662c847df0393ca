"""Stops the applier at a change that no handler skips, unless a resync or one more try may get past it."""

from collections.abc import Callable
from typing import NoReturn

from headrace.applier.commit.committer import Committer
from headrace.applier.errors.outdated import Outdated
from headrace.logs import log
from headrace.policy.errors.failed_change import FailedChange
from headrace.spec.handler import Action
from headrace.stream.messages import CopyStart


class AbortAverted(Exception):
    """The applier goes on from its position after all."""


class Aborts:
    """Used between transactions."""

    def __init__(self, committer: Committer, outdated: Outdated, forget_definitions: Callable[[], None]) -> None:
        self._committer = committer
        self._outdated = outdated
        self._forget_definitions = forget_definitions
        self._retried: str | None = None

    def abort(self, failed: FailedChange) -> NoReturn:
        """Records the change and stops, unless a resync takes its place."""
        standing = self._outdated.review_change(failed)
        if standing is None:
            log.warning(f"{failed.summary} The source's table has changed since, so a resync takes the change's place.")
            self._avert()
        self.record(standing)

    def spare_outdated_copy(self, start: CopyStart, names: frozenset[str], offset: int) -> None:
        """Returns unless a table of the failed copy has been altered since."""
        if self._outdated.review_copy(start, names, offset):
            self._avert()

    def record(self, failed: FailedChange) -> NoReturn:
        """Stops, unless the change's handler asks for one more try."""
        if failed.decision.action == Action.RETRY and self._retried != failed.name:
            handler, self._retried = failed.decision.handler, failed.name
            log.warning(f"{failed.summary} Reading the table's structure again.", handler=handler, attempt=1)
            self._forget_definitions()
            raise AbortAverted
        with self._committer.transaction() as transaction:
            transaction.store.position.note_abort(failed.commit.lsn)
            transaction.record([failed])
        raise failed.error()

    def _avert(self) -> NoReturn:
        self._committer.commit(self._committer.begin())
        raise AbortAverted
