"""One transaction on the target: its chunks, the records of what it skipped, and the position, all or nothing."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import psycopg

from headrace.applier import rulings
from headrace.applier.careful import EVERY_TRY, CarefulPath, Failed, Outcome, Touches
from headrace.applier.chunks import Chunk
from headrace.applier.conflicts import Conflicts
from headrace.applier.definitions import Definitions
from headrace.applier.failures import Failure, broke
from headrace.applier.fast import apply_fast
from headrace.applier.ledger import Ledger
from headrace.applier.router import Router
from headrace.applier.rules import Key, Rule
from headrace.applier.rulings import Case, Court, Stop
from headrace.applier.sets import Doubt
from headrace.applier.spool import Spool
from headrace.applier.tracking import TableState
from headrace.module.database import Database
from headrace.module.reporter import Reporter
from headrace.policy.classify import is_data_error
from headrace.policy.errors import HeadraceError
from headrace.spec.handler import Edge
from headrace.stream.messages import SkippedVector
from headrace.stream.pgoutput import DELETE

_LONGEST_CAUTION = 16


class Again(Exception):
    """The transaction must be rolled back and read anew, with what has been learnt."""


@dataclass
class Lessons:
    """What earlier tries have shown about one large unit."""

    needs_care: bool = False
    blamed: dict[int, Failure] = field(default_factory=dict)


@dataclass
class Bench:
    """What every transaction of a session works with."""

    database: Database
    ledger: Ledger
    conflicts: Conflicts
    definitions: Definitions
    router: Router
    careful: CarefulPath
    caution: int = 0
    """How many chunks go straight to the careful path, because the fast one has just been in vain."""
    misses: int = 0

    def is_missing(self, state: TableState) -> bool:
        return bool(state.need) and state.may_wait and self.definitions.get(state.destination) is None

    def report_tables(self, reporter: Reporter) -> None:
        states = self.ledger.tables
        reporter.figures.skipped = sum(it.skipped for it in states.values())
        found = (it.difference(name, self.is_missing(it)) for name, it in states.items())
        reporter.set_out_of_sync([sentence for sentence in found if sentence])


class Work:
    def __init__(self, bench: Bench, court: Court, lessons: Lessons) -> None:
        self.bench = bench
        self.court = court
        self.lessons = lessons
        self.cases: Spool[list[Case]] = Spool()
        self.absent: Counter[bool] = Counter()
        """By whether the vector was a delete."""
        self.vectors = 0
        self._database = bench.database
        self._rules: list[Rule] = []
        self._suspects: Spool[tuple[int, dict[Key, int]]] = Spool()
        self._has_savepoint = False

    def apply(self, chunk: Chunk) -> None:
        """Raises Stop with nothing of the chunk applied."""
        bench = self.bench
        if not any(chunk.steps):
            return
        if bench.caution or self.lessons.needs_care:
            bench.caution = max(0, bench.caution - 1)
            self._apply_carefully(chunk)
        elif self.attempt(lambda: self._suspect(apply_fast(self._database, bench.careful, chunk), bool(chunk.starts))):
            bench.misses = 0
        else:
            bench.caution, bench.misses = min(2**bench.misses // 2, _LONGEST_CAUTION), min(bench.misses + 1, 8)
            self._apply_carefully(chunk)
        self.vectors += len(chunk.steps)

    def attempt(self, action: Callable[[], object]) -> bool:
        """Runs the action, and undoes it if the target finds fault with the data."""
        self._mark()
        try:
            action()
        except (Doubt, psycopg.Error) as error:
            if isinstance(error, psycopg.Error) and not is_data_error(error.sqlstate):
                raise
            self._undo()
            return False
        return True

    def check_definitions(self) -> None:
        if self.bench.definitions.drop_outdated(self.bench.router.used):
            raise Again

    def suspect(self, rule: Rule, keys: dict[Key, int]) -> None:
        """Keeps keys for the end of the unit, when they may have been cured."""
        if rule not in self._rules:
            self._rules.append(rule)
        self._suspects.add((self._rules.index(rule), keys))

    def judge_rules(self) -> None:
        """At the end of a large unit: raises Again until no key that it touched offends."""
        blames: dict[tuple[int, Key], tuple[int, Rule]] = {}
        for number, keys in self._suspects.drain():
            rule = self._rules[number]
            for key in rule.offending(self._database, list(keys)):
                group = (rule.constraint_oid, () if rule.blames_one_at_a_time else key)
                blames[group] = max(blames.get(group, (0, rule)), (keys[key], rule), key=lambda it: it[0])
        if not blames:
            return
        lessons = self.lessons
        if lessons.needs_care:
            foreign_keys_last = sorted(blames.values(), key=lambda it: it[1].sql_state, reverse=True)
            found = {seq: broke(rule) for seq, rule in foreign_keys_last if seq}
            if not found:
                self.check_definitions()
                raise _unpinned(next(iter(blames.values()))[1])
            lessons.blamed |= found
        lessons.needs_care = True
        raise Again

    def _suspect(self, touches: Touches, is_final: bool) -> None:
        offending = [(rule, keys, rule.offending(self._database, list(keys))) for rule, keys in touches.items()]
        for rule, keys, found in offending:
            if found and is_final:
                raise Doubt
            if found:
                self.suspect(rule, {key: keys[key] for key in found})

    def _apply_carefully(self, chunk: Chunk) -> None:
        blamed, first = self.lessons.blamed, chunk.vectors_before + 1
        left_out = {at: blamed[first + at] for at in range(len(chunk.steps) if blamed else 0) if first + at in blamed}
        self._mark()
        outcome = self.bench.careful.apply(chunk, left_out)
        outcome.failures += [Failed(at, EVERY_TRY, False, failure) for at, failure in left_out.items()]
        if outcome.failures:
            self.check_definitions()
        try:
            cases = list(self.court.hear(chunk, outcome))
        except Stop:
            self._undo()
            raise
        if cases or outcome.absent:
            self.bench.caution = max(self.bench.caution, 1)
        for at, step in enumerate([] if chunk.is_plain else chunk.steps):
            if isinstance(step, SkippedVector):
                cases.append(
                    rulings.from_capture(chunk, at, step, self.bench.ledger.tables[str(step.table)].destination)
                )
        if cases:
            self.cases.add(cases)
        self._count_absent(chunk, outcome)
        self._suspect(outcome.touches, is_final=False)

    def _count_absent(self, chunk: Chunk, outcome: Outcome) -> None:
        tries: Counter[int] = Counter()
        for failed in outcome.failures:
            if failed.blamed:
                transaction = rulings.transaction_of(chunk, failed.at)
                tries[transaction] = max(tries[transaction], failed.attempt + 1)
        for at, attempt in outcome.absent:
            if attempt == tries[rulings.transaction_of(chunk, at)]:
                self.absent[chunk.payloads[at][0] == DELETE] += 1

    def _mark(self) -> None:
        self._database.execute(
            "RELEASE chunk; SAVEPOINT chunk" if self._has_savepoint else "SAVEPOINT chunk", prepare=False
        )
        self._has_savepoint = True

    def _undo(self) -> None:
        self._database.execute("ROLLBACK TO chunk", prepare=False)
        self.bench.careful.rolled_back()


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
