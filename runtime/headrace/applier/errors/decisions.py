"""Asks the handlers about a batch's failures, in the order in which one transaction at a time would meet them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import cast

from headrace.applier.planning.batches import Batch, Truncation
from headrace.applier.planning.plans import Route, take_all_apart
from headrace.applier.writing.rowwise.writer import EVERY_TRY, Failed, Outcome
from headrace.policy.continuity import Commit
from headrace.policy.errors.failed_change import FailedChange, Failure, bad_formula
from headrace.policy.errors.handlers import Decision, HandlerPolicy
from headrace.spec.handler import Action, Edge
from headrace.spec.tables import TableName
from headrace.stream.messages import SkippedVector
from headrace.stream.pgoutput import DELETE
from headrace.stream.records import describe_vector


class StopAtChange(Exception):
    """A handler, or the lack of one, stops the applier at this change."""

    def __init__(self, failed: FailedChange, transaction: int) -> None:
        self.failed = failed
        self.transaction = transaction
        """Its place in the batch."""


class HandlerDecisions:
    def __init__(self, policy: HandlerPolicy, manual_skips: Iterable[str], skips_all: bool) -> None:
        """`skips_all` asks no handler, which lets a repair learn of all that would fail."""
        self.is_deferred: Callable[[TableName, Failure], bool] = lambda *_: False
        """No handler hears of such a failure, whose row is fetched again instead."""
        self.manual_skips = set(manual_skips)
        self.skips_all = skips_all
        self._policy = policy

    @property
    def counts_to_store(self) -> dict[str, int]:
        return self._policy.to_store(self._policy.skips)

    def skipped(self, batch: Batch, outcome: Outcome) -> list[tuple[Failed, Decision]]:
        """The changes that are skipped in the end. Raises StopAtChange, with none of the batch's skips counted."""
        policy, before, skipped = self._policy, self._policy.skips.copy(), []
        try:
            for transaction, failures in sorted(_by_transaction(batch, outcome).items()):
                tries = _final_try(failures)
                counts = policy.skips.copy() if tries else policy.skips
                for attempt in range(tries + 1):
                    policy.skips = counts.copy() if tries else counts
                    met = [(it, self._skip_or_stop(batch, it, transaction)) for it in _met_in(failures, attempt)]
                skipped += met
        except StopAtChange:
            policy.skips = before
            raise
        return skipped

    def decide(self, commit: Commit, seq: int, failure: Failure, opcode: str, table: TableName) -> Decision:
        if (
            self.skips_all
            or self.is_deferred(table, failure)
            or (self.manual_skips and f"{commit.lsn}:{seq}" in self.manual_skips)
        ):
            return Decision(Action.CONTINUE, None)
        return self._policy.decide(Edge.APPLIER_TARGET, failure.type, failure.subtype, opcode, table)

    def _skip_or_stop(self, batch: Batch, failed: Failed, transaction: int) -> Decision:
        at, table = failed.at, route_at(batch, failed.at).source.table
        decision = self.decide(*batch.place(at), failed.failure, chr(batch.payloads[at][0]), table)
        if decision.action != Action.CONTINUE:
            raise StopAtChange(describe(batch, at, failed.failure, decision), transaction)
        return decision


def absent_changes(batch: Batch, outcome: Outcome) -> Iterator[bool]:
    """For each change that found no row in its transaction's last try, whether it was a delete."""
    tries = {at: _final_try(it) for at, it in _by_transaction(batch, outcome).items()} if outcome.absent else {}
    for at, attempt in outcome.absent:
        if attempt == tries.get(batch.transaction_of(at), 0):
            yield batch.payloads[at][0] == DELETE


def _by_transaction(batch: Batch, outcome: Outcome) -> dict[int, list[Failed]]:
    grouped = defaultdict(list)
    for failed in outcome.failures:
        grouped[batch.transaction_of(failed.at)].append(failed)
    return grouped


def _final_try(failures: list[Failed]) -> int:
    return max((it.attempt + 1 for it in failures if it.blamed), default=0)


def _met_in(failures: list[Failed], attempt: int) -> list[Failed]:
    """A try meets the changes left out or failing as it goes, and at its end those newly to blame."""
    during = [it for it in failures if (it.attempt < attempt if it.blamed else it.attempt in (attempt, EVERY_TRY))]
    at_end = [it for it in failures if it.blamed and it.attempt == attempt]
    return _one_each(during) + _one_each(at_end)


def _one_each(failures: list[Failed]) -> list[Failed]:
    """In order. A change to blame for two constraints is held to the foreign key."""
    ordered = sorted(failures, key=lambda it: (it.at, it.failure.sql_state))
    return [next(same) for _, same in groupby(ordered, key=lambda it: it.at)]


def route_at(batch: Batch, at: int) -> Route:
    step = batch.steps[at]
    return step.routes[0] if isinstance(step, Truncation) else cast(Route, step)


def describe(batch: Batch, at: int, failure: Failure, decision: Decision) -> FailedChange:
    step, route, payload = batch.steps[at], route_at(batch, at), batch.payloads[at]
    if isinstance(step, Truncation):
        vector = describe_vector(route.source, None, None) | {"truncated": [str(it.source.table) for it in step.routes]}
    else:
        vector = route.describe(*take_all_apart([payload])[0])
    source, opcode = route.source, chr(payload[0])
    return FailedChange(*batch.place(at), source.table, route.destination, opcode, vector, failure, decision, source)


def from_capture(batch: Batch, at: int, marker: SkippedVector, destination: TableName) -> FailedChange:
    failure = bad_formula(marker.sql_state, marker.message)
    decision = Decision(Action.CONTINUE, marker.handler)
    return FailedChange(*batch.place(at), marker.table, destination, marker.opcode, marker.vector, failure, decision)
