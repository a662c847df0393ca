"""What a command asks the running session to do at a point of the stream, and the answer that it waits for."""

import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from headrace.applier.commit.transaction import Transaction
from headrace.module.reporter import Reporter
from headrace.policy.errors.exceptions import Refused
from headrace.policy.errors.failed_change import FailedChange
from headrace.spec.commands import Conflict, Verified
from headrace.spec.report import State
from headrace.stream.messages import Keys

_MOST_FAILURES_KEPT = 10_000


@dataclass(eq=False)
class CommandJob:
    """Unless it has `records` or an `action`, it is a comparison of whole tables."""

    tables: list[str]
    mends: bool = False
    records: list[Conflict] = field(default_factory=list)
    """Makes it a repair of the rows that these name, which closes them."""
    keys: Keys | None = None
    """The rows to fetch from the source for that. Without them, all are fetched."""
    action: Callable[[Transaction], None] | None = None
    """Makes it a job that needs nothing of the source. Called within a transaction of the session's."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    done: threading.Event = field(default_factory=threading.Event)
    results: dict[str, Verified] = field(default_factory=dict)
    """By source table."""
    obstacles: dict[str, str] = field(default_factory=dict)
    """Why a table has no result."""
    unmended: list[str] = field(default_factory=list)
    """The tables that only a resync can mend, since their rows depend on one another."""
    failed: list[dict[str, Any]] = field(default_factory=list)
    """Changes that could not be applied."""
    is_too_large: bool = False
    problem: str = ""

    def note_failures(self, changes: Iterable[FailedChange]) -> None:
        for failed in changes:
            self.problem = failed.summary
            if len(self.failed) < _MOST_FAILURES_KEPT:
                self.failed.append(failed.vector)


class CommandJobs:
    def __init__(self, target: str, reporter: Reporter) -> None:
        self.reporter = reporter
        self._target = target
        self.open: dict[str, CommandJob] = {}
        """Replaced, never changed in place, since commands and the session read it from different threads."""
        self._lock = threading.Lock()

    def require_running(self) -> None:
        report = self.reporter.state.report
        if report.state == State.SUSPENDED:
            raise Refused(f"The applier of {self._target} is suspended; run `headrace resume` first.")
        if report.error and report.state in (State.ABORTED, State.PENDING):
            raise Refused(f"The applier of {self._target} is {report.state.lower()}. {report.error.message}")

    def run(self, job: CommandJob) -> Iterator[None]:
        """Hands it to the session, and yields until it is done."""
        with self._lock:
            self.open = self.open | {job.id: job}
        try:
            while not job.done.wait(1):
                self.require_running()
                yield None
        finally:
            self.finish(job)

    def finish(self, job: CommandJob) -> None:
        with self._lock:
            self.open = {id: it for id, it in self.open.items() if it is not job}
        job.done.set()

    def abandon(self, why: str) -> None:
        """For when the applier passes over a part of the stream, which may have held their answers."""
        for job in self.open.values():
            job.problem = why
            self.finish(job)
