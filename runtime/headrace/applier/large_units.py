"""Applies a unit of several frames, a batch at a time within one transaction of the target."""

from collections.abc import Callable, Iterable

from headrace.applier.commit.aborts import Aborts
from headrace.applier.commit.committer import Committer
from headrace.applier.copy.released import ReleasedCopy, usable_tables
from headrace.applier.copy.resync import CannotMend
from headrace.applier.errors.decisions import StopAtChange
from headrace.applier.errors.violations import EarlierTries, RetryUnit
from headrace.applier.planning.batches import BATCH_BYTES, Batch
from headrace.applier.topic.feed import Abandoned, Feed, Stalled
from headrace.module.supervisor import Supervisor
from headrace.policy.continuity import Commit
from headrace.policy.errors.failed_change import FailedChange
from headrace.stream import pgoutput
from headrace.stream.frames import Frame
from headrace.stream.messages import CopyStart


class LargeUnits:
    def __init__(self, feed: Feed, committer: Committer, aborts: Aborts, supervisor: Supervisor) -> None:
        self._feed = feed
        self._committer = committer
        self._aborts = aborts
        self._supervisor = supervisor

    def take_transaction(self, first: Frame, commit: Commit) -> None:
        self._supervisor.reporter.set_lag(pgoutput.unix_time(commit))

        def attempt(earlier: EarlierTries) -> None:
            transaction, done = self._committer.begin(earlier), 0
            is_repeat = self._feed.replay is not None and self._feed.replay.is_repeat(commit)

            def apply(messages: list[bytes]) -> None:
                nonlocal done
                transaction.scan([] if is_repeat else messages, batch := Batch(unit=commit, vectors_before=done))
                transaction.apply(batch)
                done += len(batch.steps)

            last = self._in_batches(first, apply)
            transaction.check_constraints(commit)
            self._feed.passed(last)
            self._committer.commit(transaction)

        try:
            self._until_done(first, attempt)
        except Abandoned:
            self._committer.roll_back()
        except StopAtChange as stop:
            self._committer.roll_back()
            self._aborts.abort(stop.failed)

    def take_released_copy(self, first: Frame, start: CopyStart, lsn: int) -> None:
        """If anything is amiss with it, it is passed over, and the ranges that take its place go to the handlers."""
        committer = self._committer
        names = usable_tables(start, committer.status.wanted(), lsn)

        def fail(changes: Iterable[FailedChange]) -> None:
            if any(changes):
                raise CannotMend

        def attempt(_: EarlierTries) -> None:
            transaction = committer.begin(None, fail)
            try:
                self._feed.passed(self._in_batches(first, ReleasedCopy(transaction, start, names).take))
            except CannotMend:
                names.clear()
                raise RetryUnit from None
            committer.commit(transaction)

        try:
            self._until_done(first, attempt)
        except Abandoned:
            committer.roll_back()

    def _until_done(self, first: Frame, attempt: Callable[[EarlierTries], None]) -> None:
        earlier = EarlierTries()
        while True:
            try:
                return attempt(earlier)
            except (RetryUnit, Stalled):
                self._committer.roll_back()
                self._feed.rewind_to(first)

    def _in_batches(self, first: Frame, take: Callable[[list[bytes]], None]) -> Frame:
        """Returns the last frame."""
        messages, size = list[bytes](), 0
        for frame in self._feed.frames_of(first, self._committer.roll_back):
            messages += frame.messages
            size += frame.size
            if size >= BATCH_BYTES or frame.header.ends:
                take(messages)
                messages, size = [], 0
        return frame
