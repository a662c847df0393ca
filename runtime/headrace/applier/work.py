"""One transaction on the target: its chunks, the records of what it skipped, and the position, all or nothing."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from itertools import chain
from typing import TypeVar

import psycopg

from headrace.applier import rulings
from headrace.applier.blame import Lessons, Suspects, Touch
from headrace.applier.careful import EVERY_TRY, Failed, Outcome
from headrace.applier.chunks import Chunk, Note, Truncation
from headrace.applier.failures import broke
from headrace.applier.fast import apply_fast
from headrace.applier.kit import Kit
from headrace.applier.rules import Rule
from headrace.applier.rulings import Case, Court, Stop
from headrace.applier.search_path import users_path
from headrace.applier.sieve import came_true
from headrace.applier.wire import Doubt
from headrace.module.reporter import BULK, ROW_BY_ROW
from headrace.policy.classify import is_data_error
from headrace.policy.continuity import Commit
from headrace.policy.errors import HeadraceError
from headrace.policy.handlers import Ruling
from headrace.spec.handler import Action, Edge
from headrace.spec.tables import TableName
from headrace.stream.messages import SkippedVector
from headrace.stream.pgoutput import DELETE

T = TypeVar("T")

_LONGEST_CAUTION = 16


class Again(Exception):
    """The transaction must be rolled back and read anew, with what has been learnt."""


class Work:
    def __init__(self, kit: Kit, court: Court, lessons: Lessons, record: Callable[[Iterable[Case]], None]) -> None:
        self.kit = kit
        self.court = court
        self.lessons = lessons
        self.record = record
        self.absent: Counter[bool] = Counter()
        """By whether the change was a delete."""
        self.vectors = 0
        self.paths: Counter[str] = Counter()
        self.truncated: set[str] = set()
        self.copying: list[TableName] = []
        """The one table that a copy is at, for an error to name."""
        self._database = kit.database
        self.suspects = Suspects()
        self._unit = Commit.before(0)
        self._has_savepoint = False

    def apply(self, chunk: Chunk) -> set[int]:
        """Returns the places of the changes that were skipped. Raises Stop with nothing of the chunk applied."""
        skipped = self._apply_changes(chunk) if any(chunk.steps) else set()
        for note in chunk.notes:
            self._take_note(chunk, note, skipped)
        return skipped

    def _apply_changes(self, chunk: Chunk) -> set[int]:
        kit = self.kit
        self._unit = chunk.unit or self._unit
        self._database.working_on = self.copying or {it.destination for it in kit.router.used.values()}
        if self.lessons.verdict:
            self._deliver_verdict(chunk, *self.lessons.verdict)
        outcome, count = None, len(chunk.steps) - chunk.steps.count(None)
        one_by_one, before = count, kit.careful.vectors
        if kit.caution or self.lessons.needs_care:
            kit.caution = max(0, kit.caution - 1)
        elif outcome := self.attempt(lambda: self._apply_fast(chunk)):
            kit.misses, one_by_one = 0, kit.careful.vectors - before
        else:
            kit.caution, kit.misses = min(2**kit.misses // 2, _LONGEST_CAUTION), min(kit.misses + 1, 8)
        skipped = self._judge(chunk, outcome or self._apply_carefully(chunk))
        self.vectors += len(chunk.steps)
        self.paths.update({BULK: count - one_by_one, ROW_BY_ROW: one_by_one})
        return skipped

    def _take_note(self, chunk: Chunk, note: Note, skipped: set[int]) -> None:
        ledger, commit = self.kit.ledger, chunk.commit_of(note.transaction)
        state = ledger.tables[note.table]
        if note.partition:
            is_known = note.partition in state.facts.partitions
            if state.partition_log.is_news(note.partition, is_known):
                ledger.edit(note.table).partition_log.note_write(note.partition, commit.lsn, is_known)
        elif note.at not in skipped:
            step = chunk.steps[note.at]
            was_applied = isinstance(step, Truncation) and any(str(it.source.table) == note.table for it in step.routes)
            ledger.edit(note.table).note_truncation(commit, was_applied)
            if was_applied and isinstance(step, Truncation) and not step.by_delete:
                self.truncated.add(note.table)

    def attempt(self, action: Callable[[], T]) -> T | None:
        """Runs the action, and undoes it if the target finds fault with the data."""
        self._mark()
        try:
            return action()
        except (Doubt, psycopg.Error) as error:
            # Some releases fail within on a COPY whose WHERE negates an operator, as a check's own text may.
            if isinstance(error, psycopg.Error) and not (is_data_error(error.sqlstate) or error.sqlstate == "XX000"):
                raise
            self._undo()
            return None

    def users_path(self) -> AbstractContextManager[None]:
        return users_path(self._database, self.kit.router.runs_users_code)

    def check_definitions(self) -> None:
        if self.kit.router.are_routes_outdated():
            raise Again

    def judge_rules(self) -> None:
        """At the end of a large unit: raises Again until no key that it touched offends."""
        lessons, unpinned, blamed = self.lessons, None, 0
        with self.users_path():
            for touch, rule in self.suspects.guilty(self._database, lessons):
                if not lessons.needs_care:
                    lessons.needs_care = True
                    raise Again
                if not touch.seq:
                    unpinned = rule
                elif touch.seq != blamed:
                    blamed = touch.seq
                    self._blame(touch, rule)
        if blamed:
            lessons.tries += 1
            raise Again
        if unpinned:
            self.check_definitions()
            raise _unpinned(unpinned)

    def _blame(self, touch: Touch, rule: Rule) -> None:
        self.lessons.blame(touch.seq, broke(rule))
        ruling = self.court.rule(self._unit, touch.seq, broke(rule), touch.opcode, touch.table)
        if ruling.action != Action.CONTINUE:
            self.lessons.verdict = touch.seq, ruling
            raise Again

    def _deliver_verdict(self, chunk: Chunk, seq: int, ruling: Ruling) -> None:
        at = seq - chunk.vectors_before - 1
        if 0 <= at < len(chunk.steps):
            self.lessons.verdict = None
            raise Stop(rulings.describe(chunk, at, self.lessons.left_out(chunk)[at], ruling), 0)

    def _apply_fast(self, chunk: Chunk) -> Outcome:
        kit = self.kit
        suspects = kit.sieve.suspects(chunk) if kit.sieve.is_wary else {}
        sound, doomed = chunk.split(suspects)
        with self.users_path():
            touches = apply_fast(self._database, kit.careful, sound, kit.router.runs_users_code)
            offending = touches.offending(self._database)
            outcome = kit.careful.apply(doomed) if suspects else Outcome()
        if (offending and chunk.starts) or not came_true(chunk, suspects, outcome):
            raise Doubt
        for rule, keys in offending.items():
            self.suspects.add(rule, [Touch(key) for key in keys])
        return outcome

    def _apply_carefully(self, chunk: Chunk) -> Outcome:
        left_out = self.lessons.left_out(chunk)
        self._mark()
        with self.users_path():
            outcome = self.kit.careful.apply(chunk, left_out)
            self.suspects.note(self._database, chunk, outcome)
        outcome.failures += [Failed(at, EVERY_TRY, False, failure) for at, failure in left_out.items()]
        return outcome

    def _judge(self, chunk: Chunk, outcome: Outcome) -> set[int]:
        if outcome.failures:
            self.check_definitions()
        try:
            # Recorded only once all are heard, since a Stop voids the chunk.
            heard = list(self.court.hear(chunk, outcome))
        except Stop:
            self._undo()
            raise
        if not self.kit.sieve.learn(chunk, outcome) or outcome.absent:
            self.kit.caution = max(self.kit.caution, 1)
        markers = (
            rulings.from_capture(chunk, at, step, self.kit.ledger.tables[str(step.table)].destination)
            for at, step in enumerate([] if chunk.is_plain else chunk.steps)
            if isinstance(step, SkippedVector)
        )
        cases = chain((rulings.describe(chunk, it.at, it.failure, ruling) for it, ruling in heard), markers)
        self.record(cases)
        self._count_absent(chunk, outcome)
        return {it.at for it, _ in heard}

    def _count_absent(self, chunk: Chunk, outcome: Outcome) -> None:
        tries: Counter[int] = Counter()
        for failed in outcome.failures:
            if failed.blamed:
                transaction = chunk.transaction_of(failed.at)
                tries[transaction] = max(tries[transaction], failed.attempt + 1)
        for at, attempt in outcome.absent:
            if attempt == tries[chunk.transaction_of(at)]:
                self.absent[chunk.payloads[at][0] == DELETE] += 1

    def _mark(self) -> None:
        self._database.execute(
            "RELEASE chunk; SAVEPOINT chunk" if self._has_savepoint else "SAVEPOINT chunk", prepare=False
        )
        self._has_savepoint = True

    def _undo(self) -> None:
        self._database.execute("ROLLBACK TO chunk", prepare=False)
        self.kit.careful.rolled_back()


def _unpinned(rule: Rule) -> HeadraceError:
    failure = broke(rule)
    message = (
        f"Rows that the source no longer has are still referenced on the target (constraint {rule.constraint});"
        " remove the rows that refer to them, then run `headrace resume`."
    )
    return HeadraceError(
        Edge.APPLIER_TARGET,
        "ConstraintViolation",
        message,
        failure.type,
        failure.subtype,
        rule.sql_state,
        constraint=rule.constraint,
    )
