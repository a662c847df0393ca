"""Orders resyncs where changes are missing from the stream."""

from dataclasses import dataclass

from headrace.applier.jobs import CommandJobs
from headrace.applier.planning.sync_status import SyncStatus
from headrace.applier.state.store import MetadataStore
from headrace.module.supervisor import Supervisor
from headrace.policy.errors.exceptions import HeadraceError
from headrace.spec.handler import Edge, ErrorType

_MOST_UNFINISHED_RESYNCS = 3


@dataclass
class Gaps:
    _topic: str
    _store: MetadataStore
    _status: SyncStatus
    _supervisor: Supervisor
    _jobs: CommandJobs

    def heal_table(self, name: str) -> None:
        message = f"{name} was recreated or out of the publication for a time, so changes of it are missing."
        self._supervisor.allow_healing(_gap("TableRepublished", message), ask_handler=False)

    def heal_stream(self, cause: str | None) -> None:
        """`cause` is capture's, if the changes never reached Kafka."""
        store = self._store
        unasked = [name for name, it in store.tables.items() if it.need not in ("copy", "requested")]
        if unasked:
            message = f"Changes are missing from the stream ({cause})."
            if not cause:
                message = f"Changes are missing from topic {self._topic}: retention overtook them, or it was recreated."
            self._supervisor.allow_healing(_gap(cause or "StreamGap", message), ask_handler=not cause)
        self._count_unfinished()
        for name in store.tables:
            store.edit(name).note_gap()
        for name in unasked:
            store.edit(name).require("gap")
        self._jobs.abandon("a gap in the stream got in between; try again once the resync has healed it")

    def _count_unfinished(self) -> None:
        position = self._store.position
        if any(it.need != "copy" for it in self._status.wanted().values()):
            position.count_resync(is_unfinished=True)
        if position.unfinished_resyncs >= _MOST_UNFINISHED_RESYNCS and not self._supervisor.lifted:
            message = (
                f"{_MOST_UNFINISHED_RESYNCS} resyncs in a row were cut short by further gaps. Find what causes those,"
                " such as a short retention, then run `headrace resume`."
            )
            raise _gap("ResyncUnfinished", message)


def _gap(reason: str, message: str) -> HeadraceError:
    return HeadraceError(Edge.QUEUE_APPLIER, reason, message, ErrorType.CONNECTION)
