"""Applies a copy, or a transaction of several frames, a batch at a time within one transaction of the target."""

from collections.abc import Callable
from functools import partial

from headrace.applier.commit.aborts import AbortAverted, Aborts
from headrace.applier.commit.committer import Committer
from headrace.applier.copy.jobs import CommandJob, CommandJobs
from headrace.applier.copy.load import CopyLoader
from headrace.applier.copy.requests import CopyRequests
from headrace.applier.errors.decisions import StopAtChange
from headrace.applier.errors.violations import EarlierTries, RetryUnit
from headrace.applier.planning.batches import BATCH_BYTES, Batch
from headrace.applier.state.store import MetadataStore
from headrace.applier.topic.feed import Abandoned, Feed, Stalled
from headrace.module.supervisor import Supervisor
from headrace.policy.continuity import Commit
from headrace.policy.errors.exceptions import HeadraceError
from headrace.spec.handler import ErrorType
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

    def take_copy(
        self, first: Frame, start: CopyStart, store: MetadataStore, requests: CopyRequests, jobs: CommandJobs
    ) -> None:
        offset, job = first.header.offset, jobs.answered_by(start, store)
        names = requests.takes(start, offset) if start.lsn >= store.position.applied_lsn else frozenset()
        try:
            self._until_done(first, partial(self._load, first, start, names, job))
        except Abandoned:
            self._committer.roll_back()
            if not start.errand:
                with self._committer.transaction():
                    requests.count_unfinished()
                    store.position.advance(first.next_offset)
            return
        except StopAtChange as stop:
            self._committer.roll_back()
            self._aborts.spare_outdated_copy(start, names, offset)
            self._aborts.record(stop.failed)
        except HeadraceError as error:
            if not error.report.sql_state or error.report.type in (None, ErrorType.CONNECTION):
                raise
            self._committer.roll_back()
            if not job:
                self._aborts.spare_outdated_copy(start, names, offset)
                raise
            # A command's trouble with the data is the command's to report, and no reason to stop the stream.
            job.problem = str(error)
            jobs.finish(job)
            raise AbortAverted from None
        if job:
            jobs.finish(job)

    def _load(
        self, first: Frame, start: CopyStart, names: frozenset[str], job: CommandJob | None, earlier: EarlierTries
    ) -> None:
        committer = self._committer
        if job:
            job.results, job.failed, job.problem, earlier.needs_row_by_row = {}, [], start.refusal or "", True
        if names:
            self._supervisor.reporter.set_lag(self._feed.reader.record_time)
        transaction = committer.begin(earlier, job.note_failures if job else None)
        loader = CopyLoader(transaction, start, names, job, partial(self._supervisor.copying, bool(job)))
        last = self._in_batches(first, loader.take)
        loader.finish()
        if job and job.problem:
            # A repair changes nothing unless all of it works.
            committer.roll_back()
            transaction = committer.begin()
        if names and not job:
            transaction.store.position.count_resync(is_unfinished=False)
        self._feed.passed(last)
        committer.commit(transaction)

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
