"""Stops the applier at a change that no handler skips, unless a resync or one more try may get past it."""

from collections.abc import Callable
from typing import Any, NoReturn

from pydantic_core import to_json

from headrace.applier.commit.committer import Committer
from headrace.applier.errors.outdated import Outdated
from headrace.applier.state.conflict_table import ConflictTable
from headrace.applier.state.store import MetadataStore
from headrace.logs import log
from headrace.policy.errors.failed_change import FailedChange, row_name
from headrace.spec.handler import Action


class AbortAverted(Exception):
    """The applier goes on from its position after all."""


def copied_row_name(store: MetadataStore, vector: dict[str, Any]) -> str:
    return row_name(store.records_id, to_json([vector["table"], vector.get("new")]))


class Aborts:
    """Used between transactions."""

    def __init__(
        self, store: MetadataStore, committer: Committer, outdated: Outdated, forget_definitions: Callable[[], None]
    ) -> None:
        self._store = store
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

    def spare_outdated_copy(self, name: str) -> None:
        """Returns unless the table has been altered since the rows that failed were read."""
        if self._outdated.was_altered(name):
            raise AbortAverted

    def record(self, failed: FailedChange) -> NoReturn:
        """Stops, unless the change's handler asks for one more try."""
        store, table = self._store, str(failed.source)
        name = copied_row_name(store, failed.vector) if failed.commit.is_of_copy else failed.name
        if failed.decision.action == Action.RETRY and self._retried != name:
            handler, self._retried = failed.decision.handler, name
            log.warning(f"{failed.summary} Reading the table's structure again.", handler=handler, attempt=1)
            self._forget_definitions()
            raise AbortAverted
        with self._committer.transaction() as transaction:
            if failed.commit.is_of_copy:
                ConflictTable(store).close(ConflictTable.by_copy_abort(table), "resynced")
                store.edit(table).copy_aborted = True
            else:
                store.position.note_abort(failed.commit.lsn)
            transaction.record([failed])
        raise failed.error(name)

    def _avert(self) -> NoReturn:
        self._committer.commit(self._committer.begin())
        raise AbortAverted
