"""Keeps the tables' states in step with the source's catalog and the target's own tables, and asks for copies."""

import time
from collections.abc import Callable

from headrace.applier.compose import compose
from headrace.applier.errands import Errands
from headrace.applier.kit import Kit
from headrace.applier.tracking import TableState
from headrace.mapping.errors import MappingMismatch
from headrace.module.supervisor import Supervisor
from headrace.policy.errors import HeadraceError
from headrace.spec.handler import Edge, ErrorType
from headrace.spec.module import ApplierConfig
from headrace.stream.messages import Catalog, CopyRequest, CopyStart, TableFacts

_ASK_AGAIN_SECONDS = 10
_MOST_UNFINISHED_RESYNCS = 3


class Roster:
    def __init__(
        self,
        config: ApplierConfig,
        kit: Kit,
        supervisor: Supervisor,
        errands: Errands,
        send: Callable[[bytes], None],
    ) -> None:
        self._config = config
        self._kit = kit
        self._ledger = kit.ledger
        self._supervisor = supervisor
        self._errands = errands
        self._send = send
        self._asked: object = None
        self._asked_at = 0.0

    def follow_mappings(self) -> None:
        for name in self._ledger.tables:
            self._place(name)

    def follow_catalog(self, catalog: Catalog) -> None:
        ledger, gaps = self._ledger, []
        for name, facts in catalog.tables.items():
            state = ledger.tables.get(name)
            if state is None:
                self._admit(name, facts)
            elif (state.facts != facts or state.gone) and ledger.edit(name).follow(facts):
                gaps.append(name)
            self._place(name)
        for name in ledger.tables.keys() - catalog.tables.keys():
            if not ledger.tables[name].gone:
                ledger.edit(name).gone = True
        ledger.position.has_catalog = True
        if gaps:
            message = f"{gaps[0]} was recreated or out of the publication for a time, so changes of it are missing."
            self._supervisor.allow_healing(_gap("TableRepublished", message), ask_handler=False)

    def heal_gap(self, cause: str | None) -> None:
        """`cause` is capture's, if the changes never reached Kafka."""
        flowing = [name for name, it in self._ledger.tables.items() if it.need not in ("copy", "requested")]
        if flowing:
            message = f"Changes are missing from the stream ({cause})."
            if not cause:
                topic = self._config.names.topic
                message = f"Changes are missing from topic {topic}: retention overtook them, or it was recreated."
            self._supervisor.allow_healing(_gap(cause or "StreamGap", message), ask_handler=not cause)
        self.count_unfinished()
        for name in flowing:
            self._ledger.edit(name).require("gap")

    def count_unfinished(self) -> None:
        position = self._ledger.position
        if any(
            it.need in ("gap", "resync", "requested") and self._is_wanted(it) for it in self._ledger.tables.values()
        ):
            position.unfinished_resyncs += 1
        if position.unfinished_resyncs >= _MOST_UNFINISHED_RESYNCS and not self._supervisor.lifted:
            message = (
                f"{_MOST_UNFINISHED_RESYNCS} resyncs in a row were cut short. Find what ends them, such as a short"
                " retention or capture restarting, then run `headrace resume`."
            )
            raise _gap("ResyncUnfinished", message)

    def takes(self, start: CopyStart, offset: int) -> frozenset[str]:
        """The tables of a copy that this applier has use for."""
        states = {name: self._ledger.tables.get(name) for name in start.tables}
        if start.errand:
            ours = start.errand in self._errands.open
            return frozenset(name for name, it in states.items() if ours and it and it.need is None)
        return frozenset(name for name, it in states.items() if it and self._is_wanted(it) and it.after <= offset)

    def look_again(self) -> None:
        """Notices tables and columns that have appeared on the target."""
        waiting = {name: it for name, it in self._ledger.tables.items() if it.new_columns or (it.need and it.may_wait)}
        if self._kit.definitions.drop_outdated(it.destination for it in waiting.values()):
            self._kit.router.forget()
        for name, state in waiting.items():
            if state.new_columns and not state.need:
                self._compare_new_columns(name, state)

    def ask(self, offset: int, again: bool = False) -> None:
        ledger, errands = self._ledger, [it for it in self._errands.open.values() if not it.is_replay]
        wanted = {name: it.after for name, it in ledger.tables.items() if it.need and self._is_wanted(it)}
        needs = (wanted, ledger.position.has_catalog, errands)
        if not again and needs == self._asked and time.monotonic() - self._asked_at < _ASK_AGAIN_SECONDS:
            return
        self._asked, self._asked_at = needs, time.monotonic()
        who = {"graph": self._config.graph, "target": self._config.target.name}
        requests = [
            CopyRequest(**who, tables=it.tables, errand=it.id, keys=it.keys, digests=bool(it.at_position))
            for it in errands
        ]
        if wanted or not ledger.position.has_catalog:
            everything = not ledger.position.has_catalog and self._config.target.initial_copy
            requests.append(
                CopyRequest(**who, tables=None if everything else list(wanted), after=max([offset, *wanted.values()]))
            )
        for request in requests:
            self._send(request.model_dump_json().encode())

    @property
    def awaits_copy(self) -> bool:
        return any(self._is_wanted(it) for it in self._ledger.tables.values() if it.need)

    def _is_wanted(self, state: TableState) -> bool:
        return bool(state.need) and not (state.gone or state.facts.withheld or self._kit.is_missing(state))

    def _admit(self, name: str, facts: TableFacts) -> None:
        ledger, mappings = self._ledger, self._kit.router.mappings
        later = ledger.position.has_catalog
        state = TableState(
            facts=facts,
            destination=mappings.destination(facts.destination),
            mapping=mappings.fingerprint(facts.destination),
            need="copy",
            may_wait=later and facts.by_pattern,
        )
        if later and any(it.facts.oid == facts.oid for it in ledger.tables.values()):
            # It was renamed, and the target's table may have been too, rows and all.
            state.need = "resync"
        elif not later and not self._config.target.initial_copy and facts.membership:
            table = self._kit.definitions.get(state.destination)
            filled = table and self._kit.database.execute(compose("SELECT FROM {} LIMIT 1", table.rows)).rowcount
            state.need, state.joined, state.had_own_rows = None, True, bool(filled)
        ledger.tables[name] = state
        ledger.changed.add(name)

    def _place(self, name: str) -> None:
        """An edit of either side's mappings resyncs the table, wherever it now goes."""
        mappings, state = self._kit.router.mappings, self._ledger.tables[name]
        destination, mapping = (
            mappings.destination(state.facts.destination),
            mappings.fingerprint(state.facts.destination),
        )
        if (destination, mapping) != (state.destination, state.mapping):
            self._ledger.edit(name).require("resync")
            state.joined = state.joined and destination == state.destination
            state.destination, state.mapping = destination, mapping

    def _compare_new_columns(self, name: str, state: TableState) -> None:
        """Adding a column changes old rows with no vector. That needs no copy if the target's rows changed alike."""
        table = self._kit.definitions.get(state.destination)
        try:
            bound = self._kit.router.mappings.bind(state.facts.relation(state.facts.destination))
        except MappingMismatch:
            return
        backfills = {it.column.name: it.backfill for it in state.facts.columns}
        outputs = {bound.origin(it.name): it.name for it in bound.output.columns}
        lacking = []
        for origin in filter(outputs.__contains__, state.new_columns):
            column = table.columns.get(outputs[origin]) if table else None
            if column is None:
                lacking.append(origin)
            elif not column.generated and (
                column.backfill != backfills[origin] or (column.has_default and not column.backfill)
            ):
                self._ledger.edit(name).require("resync")
        if lacking != state.new_columns:
            self._ledger.edit(name).new_columns = lacking


def _gap(reason: str, message: str) -> HeadraceError:
    return HeadraceError(Edge.QUEUE_APPLIER, reason, message, ErrorType.CONNECTION)
