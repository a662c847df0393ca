"""The commands that an applier serves."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from headrace.applier.checks import server_findings
from headrace.applier.displaced import list_displaced, purge_displaced
from headrace.applier.errands import Errand, Errands
from headrace.applier.fit import MENDED_BY_DDL, table_findings
from headrace.applier.kit import Kit
from headrace.applier.ledger import Ledger
from headrace.applier.repair import repair
from headrace.applier.sequences import set_sequences
from headrace.applier.target import Target
from headrace.applier.verifying import verify
from headrace.module.commands import Command, Refused
from headrace.module.supervisor import Supervisor
from headrace.policy.errors import HeadraceError
from headrace.spec.commands import (
    Conflict,
    ConflictPage,
    DisplacedFilter,
    Done,
    Finding,
    Resolve,
    Resolved,
    Tables,
    Verified,
    Verify,
    problem,
)
from headrace.spec.report import State
from headrace.spec.tables import TableName
from headrace.stream.reader import FrameReader
from headrace.stream.shapes import Shape
from headrace.stream.topics import Topics

Body = dict[str, Any]


class ApplierCommands:
    def __init__(self, target: Target, supervisor: Supervisor, errands: Errands) -> None:
        self._target = target
        self._name = target.config.target.name
        self._supervisor = supervisor
        self._errands = errands

    def by_name(self) -> dict[str, Command]:
        return {
            "check": self._check,
            "schema": self._schema,
            "resync": self._resync,
            "skip": self._skip,
            "conflicts-list": self._list,
            "conflicts-repair": self._repair,
            "conflicts-discard": self._discard,
            "displaced-list": partial(self._on_displaced, list_displaced),
            "displaced-purge": partial(self._on_displaced, purge_displaced),
            "verify": self._verify,
            "catch-up": self._catch_up,
            "set-sequences": self._set_sequences,
        }

    def _check(self, body: Body) -> Iterator[Finding]:
        try:
            with self._target.reading() as kit:
                yield from server_findings(kit.ledger)
                yield from table_findings(kit, _shapes(body))
        except HeadraceError as error:
            yield problem(error.reason, error.message)

    def _schema(self, body: Body) -> Iterator[Body]:
        with self._target.reading() as kit:
            yield from ({"sql": it.cure} for it in table_findings(kit, _shapes(body)) if it.reason in MENDED_BY_DDL)

    def _resync(self, body: Body) -> Iterator[Done]:
        request, kafka, topic = Tables.model_validate(body), self._target.kafka(), self._target.config.names.topic
        topics = Topics(kafka)
        topics.await_creation([topic], seconds=15)
        with self._supervisor.between_sessions(), self._editing() as kit, kafka.consumer() as consumer:
            names, position = _chosen(kit, request), kit.ledger.position
            topic_id, end = topics.ids([topic])[0], FrameReader(kafka, consumer, topic).watermarks()[1]
            if not request.tables:
                kit.ledger.move_to_topic(topic_id)
                for name in names if position.offset < end else ():
                    kit.ledger.edit(name).note_gap()
                position.offset, position.lsn = end, None
                self._errands.abandon("a resync got in between; try again once it has ended")
            for name in names:
                kit.ledger.edit(name).require("requested", after=end if topic_id == position.topic_id else 0)
            position.unfinished_resyncs = 0
            self._supervisor.lift_abort()
            kit.report_tables(self._supervisor.reporter)
            if not self._target.config.suspended:
                self._supervisor.progressed(copying=True)
        self._supervisor.reporter.save()
        yield Done(message=f"Target {self._name} resyncs {len(names)} table{'s' * (len(names) != 1)}.")

    def _skip(self, _: Body) -> Iterator[Done]:
        with self._supervisor.skipping() as error, self._editing() as kit:
            kit.ledger.position.manual_skips.append(str(error.vector))
        yield Done(
            message=f"Target {self._name} records and skips change {error.vector} of {error.table}, and goes on."
        )

    def _list(self, body: Body) -> Iterator[Conflict]:
        page = ConflictPage.model_validate(body)
        with self._target.reading() as kit:
            # Most records may be resolved, and then one pass over both keys beats a look-up for each.
            kit.database.execute("SELECT set_config('enable_nestloop', %s, false)", [str(bool(page.ids))])
            yield from kit.conflicts.page(page) if kit.ledger.exists() else ()

    def _repair(self, body: Body) -> Iterator[Resolved | None]:
        request = Resolve.model_validate(body)
        with self._target.reading() as kit:
            if request.dry_run or not kit.ledger.exists():
                yield from _counted(kit, request)
            else:
                self._require_running()
                yield from repair(kit, kit.conflicts.by_filter(request), self._await)
        self._supervisor.reporter.save()

    def _discard(self, body: Body) -> Iterator[Resolved]:
        request = Resolve.model_validate(body)
        with self._target.reading() as kit:
            counted = list(_counted(kit, request))
        if not request.dry_run:
            with self._supervisor.between_sessions(), self._editing() as kit:
                kit.conflicts.close(kit.conflicts.by_filter(request), "discarded")
                # Discarding all of a table's records also forgives the skips whose records are gone or were never kept.
                if not (request.ids or request.error_codes or request.opcodes or request.since):
                    tables = set(map(TableName.parse, request.tables))
                    for name, state in kit.ledger.tables.items():
                        if not tables or state.destination in tables:
                            kit.conflicts.close_table(name, "discarded")
                            if tables:
                                state.forget_leftovers()
                kit.report_tables(self._supervisor.reporter)
        yield from counted

    def _on_displaced(
        self, action: Callable[[Ledger, DisplacedFilter], Iterator[object]], body: Body
    ) -> Iterator[object]:
        with self._target.reading() as kit:
            yield from action(kit.ledger, DisplacedFilter.model_validate(body)) if kit.ledger.exists() else ()

    def _verify(self, body: Body) -> Iterator[Verified | None]:
        request = Verify.model_validate(body)
        self._require_running()
        with self._target.reading() as kit:
            if not kit.ledger.position.has_catalog:
                raise Refused(
                    "Nothing has come from the source yet, so there is nothing to compare; see `headrace status`."
                )
            if not (names := _chosen(kit, request)):
                raise Refused("The graph replicates no table, so there is nothing to compare; see source.tables.")
            counts = self._supervisor.reporter.verified
            yield from verify(
                kit, names, is_whole=not request.tables, repair=request.repair, run=self._await, counts=counts
            )
        self._supervisor.reporter.save()

    def _catch_up(self, body: Body) -> Iterator[Done | None]:
        with self._target.reading() as kit:
            while (kit.ledger.position.lsn or 0) <= body["lsn"] or self._state == State.COPYING:
                self._require_running()
                yield None
                time.sleep(0.1)
                if kit.ledger.exists():
                    kit.ledger.load()
            # The applier's own commits do not wait for the disk; this one does, and so for all before it.
            with kit.database.transaction():
                kit.database.execute("SET LOCAL synchronous_commit = on")
                kit.database.execute("SELECT pg_logical_emit_message(true, 'headrace', 'caught up')")
        yield Done(message=f"Target {self._name} has all that the source had committed.")

    def _set_sequences(self, body: Body) -> Iterator[Done]:
        with self._target.reading() as kit:
            kit.database.execute("SET synchronous_commit = on")
            yield from (Done(message=it) for it in set_sequences(kit, body["sequences"]))

    @property
    def _state(self) -> State:
        return self._supervisor.reporter.state.report.state

    def _require_running(self) -> None:
        report = self._supervisor.reporter.state.report
        if report.state == State.SUSPENDED:
            raise Refused(f"The applier of {self._name} is suspended; run `headrace resume` first.")
        if report.error and report.state in (State.ABORTED, State.PENDING):
            raise Refused(f"The applier of {self._name} is {report.state.lower()}. {report.error.message}")

    def _await(self, errand: Errand) -> Iterator[None]:
        self._errands.add(errand)
        try:
            while not errand.done.wait(1):
                self._require_running()
                yield None
        finally:
            self._errands.finish(errand)

    @contextmanager
    def _editing(self) -> Iterator[Kit]:
        with self._target.writing() as kit, kit.database.transaction():
            kit.database.execute("SET LOCAL synchronous_commit = on")
            yield kit
            kit.ledger.save()


def _shapes(body: Body) -> list[Shape]:
    return [Shape.model_validate(it) for it in body.get("shapes", [])]


def _chosen(kit: Kit, request: Tables) -> list[str]:
    present = [name for name, it in kit.ledger.tables.items() if not it.gone]
    names = [str(TableName.parse(it)) for it in request.tables]
    for name in set(names).difference(present):
        raise Refused(f"{name} is not replicated to this target; name a table of the source.")
    return names or present


def _counted(kit: Kit, request: Resolve) -> Iterator[Resolved]:
    counts = kit.conflicts.count_open(kit.conflicts.by_filter(request)) if kit.ledger.exists() else {}
    return (Resolved(table=name, records=count) for name, count in counts.items())
