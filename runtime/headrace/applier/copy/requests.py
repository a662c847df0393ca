"""Asks capture for the copies that tables and commands wait for, and orders resyncs where changes are missing."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from headrace.applier.copy.jobs import CommandJobs
from headrace.applier.planning.sync_status import SyncStatus
from headrace.applier.state.store import MetadataStore
from headrace.module.supervisor import Supervisor
from headrace.policy.errors.exceptions import HeadraceError
from headrace.spec.handler import Edge, ErrorType
from headrace.spec.module import ApplierConfig
from headrace.stream.frames import VERSION
from headrace.stream.messages import CopyRequest, CopyStart

_ASK_AGAIN_SECONDS = 10
_MOST_UNFINISHED_RESYNCS = 3


@dataclass
class CopyRequests:
    _config: ApplierConfig
    _store: MetadataStore
    _status: SyncStatus
    _supervisor: Supervisor
    _jobs: CommandJobs
    _send: Callable[[bytes], None]

    def __post_init__(self) -> None:
        self._asked: object = None
        self._asked_at = 0.0

    def heal_table(self, name: str) -> None:
        message = f"{name} was recreated or out of the publication for a time, so changes of it are missing."
        self._supervisor.allow_healing(_gap("TableRepublished", message), ask_handler=False)

    def heal_gap(self, cause: str | None) -> None:
        """`cause` is capture's, if the changes never reached Kafka."""
        flowing = [name for name, it in self._store.tables.items() if it.need not in ("copy", "requested")]
        if flowing:
            message = f"Changes are missing from the stream ({cause})."
            if not cause:
                topic = self._config.names.topic
                message = f"Changes are missing from topic {topic}: retention overtook them, or it was recreated."
            self._supervisor.allow_healing(_gap(cause or "StreamGap", message), ask_handler=not cause)
        self.count_unfinished()
        for name in self._store.tables:
            self._store.edit(name).note_gap()
        for name in flowing:
            self._store.edit(name).require("gap")
        self._jobs.abandon("a gap in the stream got in between; try again once the resync has healed it")

    def count_unfinished(self) -> None:
        position = self._store.position
        if any(it.need != "copy" for it in self._status.wanted().values()):
            position.count_resync(is_unfinished=True)
        if position.unfinished_resyncs >= _MOST_UNFINISHED_RESYNCS and not self._supervisor.lifted:
            message = (
                f"{_MOST_UNFINISHED_RESYNCS} resyncs in a row were cut short. Find what ends them, such as a short"
                " retention or capture restarting, then run `headrace resume`."
            )
            raise _gap("ResyncUnfinished", message)

    def takes(self, start: CopyStart, offset: int) -> frozenset[str]:
        """The tables of a copy that this applier has use for."""
        states = {name: self._store.tables.get(name) for name in start.tables}
        if start.errand:
            ours = start.errand in self._jobs.open
            return frozenset(name for name, it in states.items() if ours and it and it.need is None)
        wanted = self._status.wanted().items()
        return frozenset(name for name, it in wanted if name in states and it.after <= offset and not it.fill)

    def ask(self, offset: int, again: bool = False) -> None:
        """A capture that has just started, or has not heard from this session, is asked `again`."""
        store, jobs = self._store, [it for it in self._jobs.open.values() if not (it.action or it.is_by_ranges)]
        wanted = {name: it.after for name, it in self._status.wanted_whole().items()}
        needs, again = (wanted, store.position.has_catalog, jobs), again or self._asked is None
        if not again and needs == self._asked and time.monotonic() - self._asked_at < _ASK_AGAIN_SECONDS:
            return
        self._asked, self._asked_at = needs, time.monotonic()
        for it in jobs:
            self._request(tables=it.tables, errand=it.id, keys=it.keys, digests=bool(it.at_position))
        if wanted or again or not store.position.has_catalog:
            self._request(tables=list(wanted), after=max([offset, *wanted.values()]))

    def ask_for_catalog(self) -> None:
        self._request(tables=[])
        self._asked = None

    def _request(self, **what: object) -> None:
        who = {"graph": self._config.graph, "target": self._config.target.name, "reads": VERSION}
        self._send(CopyRequest.model_validate(who | what).model_dump_json().encode())


def _gap(reason: str, message: str) -> HeadraceError:
    return HeadraceError(Edge.QUEUE_APPLIER, reason, message, ErrorType.CONNECTION)
