"""What a command asks the running session to do at a point of the stream, and the answer that it waits for."""

import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from headrace.applier.ledger import Ledger
from headrace.applier.rulings import Case
from headrace.applier.work import Work
from headrace.spec.commands import Conflict, Verified
from headrace.stream.messages import Digest, Keys

_MOST_FAILURES_KEPT = 10_000


@dataclass(eq=False)
class Errand:
    tables: list[str]
    mends: bool = False
    resolution: str = "repaired"
    records: list[Conflict] = field(default_factory=list)
    """The records that it closes. With none it covers whole tables."""
    keys: Keys | None = None
    """The rows to fetch from the source. Without them, all are fetched."""
    action: Callable[[Work], None] | None = None
    """Makes it a job that needs nothing of the source. Called within a transaction of the session's."""
    at_position: Callable[[Ledger], None] | None = None
    """Makes it a request for digests. Called while the target stands at the position that they will be of."""
    digests_at: int | None = None
    digests: dict[str, Digest] = field(default_factory=dict)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    done: threading.Event = field(default_factory=threading.Event)
    results: dict[str, Verified] = field(default_factory=dict)
    """By source table."""
    failed: list[dict[str, Any]] = field(default_factory=list)
    """Changes that could not be applied."""
    problem: str = ""

    def note_failures(self, cases: Iterable[Case]) -> None:
        for case in cases:
            self.problem = case.summary
            if len(self.failed) < _MOST_FAILURES_KEPT:
                self.failed.append(case.vector)


Await = Callable[[Errand], Iterator[None]]
"""Hands an errand to the session, and yields until it is done."""


class Errands:
    def __init__(self) -> None:
        self.open: dict[str, Errand] = {}
        """Replaced, never changed in place, since commands and the session read it from different threads."""
        self._lock = threading.Lock()

    def add(self, errand: Errand) -> None:
        with self._lock:
            self.open = self.open | {errand.id: errand}

    def finish(self, errand: Errand) -> None:
        with self._lock:
            self.open = {id: it for id, it in self.open.items() if it is not errand}
        errand.done.set()

    def abandon(self, why: str) -> None:
        """For when the applier passes over a part of the stream, which may have held their answers."""
        for errand in self.open.values():
            errand.problem = why
            self.finish(errand)
