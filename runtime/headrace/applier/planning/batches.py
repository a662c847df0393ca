"""A run of changes that is applied in one go: whole transactions, or a part of one large unit."""

from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from headrace.applier.planning.plans import Payload, Plan, Route
from headrace.policy.continuity import Commit
from headrace.policy.errors.failed_change import Failure
from headrace.stream.messages import SkippedVector
from headrace.stream.pgoutput import decode_begin

BATCH_BYTES = 8 * 2**20
"""How much of the stream goes into one batch."""

_commit_of = lru_cache(maxsize=1)(decode_begin)


class Truncation(NamedTuple):
    """The tables of one TRUNCATE, which must go in one statement."""

    routes: tuple[Route, ...]
    failure: Failure | None
    by_delete: bool = False
    """A table that refers to one of them waits for its copy, and PostgreSQL would truncate none without it."""


Step = Route | Truncation | SkippedVector | None
"""What to do with a change. None passes it over, as for a table that waits for its copy."""


class Note(NamedTuple):
    """What the stream tells of a table, besides its rows. It counts only once its transaction has been applied."""

    at: int
    """The place of the change that it comes with."""
    transaction: int
    table: str
    partition: int | None
    """The partition that is about to be written, or None for a TRUNCATE of the table."""


@dataclass
class Batch:
    steps: list[Step] = field(default_factory=list)
    payloads: list[Payload] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    """Where each transaction starts. Empty for a part of a large unit."""
    begins: list[bytes] = field(default_factory=list)
    """The Begin message of each."""
    unit: Commit | None = None
    """The large unit that this is a part of, with the number of its changes that came before."""
    vectors_before: int = 0
    is_plain: bool = True
    """Every step is a Plan or None."""
    notes: list[Note] = field(default_factory=list)

    @property
    def count(self) -> int:
        """The changes that are not passed over."""
        return len(self.steps) - self.steps.count(None)

    def commit_of(self, transaction: int) -> Commit:
        return self.unit or _commit_of(self.begins[transaction])

    def note(self, table: str, partition: int | None = None) -> None:
        self.notes.append(Note(len(self.steps), max(0, len(self.starts) - 1), table, partition))

    def transaction_of(self, at: int) -> int:
        return max(0, bisect_right(self.starts, at) - 1)

    def place(self, at: int) -> tuple[Commit, int]:
        """The change's transaction, and its number there."""
        if self.unit:
            return self.unit, self.vectors_before + at + 1
        transaction = self.transaction_of(at)
        return _commit_of(self.begins[transaction]), at - self.starts[transaction] + 1

    def before(self, transaction: int) -> "Batch":
        end, notes = self.starts[transaction], [it for it in self.notes if it.transaction < transaction]
        parts = self.steps[:end], self.payloads[:end], self.starts[:transaction], self.begins[:transaction]
        return Batch(*parts, is_plain=self.is_plain, notes=notes)

    def split(self, places: Collection[int]) -> tuple["Batch", "Batch"]:
        """The batch without the changes at these places, and with them alone. Every change keeps its place."""
        rest = list(self.steps)
        chosen: list[Step] = [None] * len(rest) if places else []
        for at in places:
            rest[at], chosen[at] = None, self.steps[at]
        return replace(self, steps=rest), replace(self, steps=chosen)

    def add(self, step: Step, payload: Payload) -> None:
        self.steps.append(step)
        self.payloads.append(payload)
        self.is_plain = self.is_plain and (step is None or isinstance(step, Plan))
