"""Keeps the tables' states in step with the source's catalog and the target's own tables, and asks for copies."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from headrace.applier.errands import Errands
from headrace.applier.kit import Kit
from headrace.applier.masking import recipes_of
from headrace.applier.source_changes import follow
from headrace.applier.tracking import EVERY_COLUMN, TableState
from headrace.mapping.bound import BoundMapping
from headrace.mapping.errors import MappingMismatch
from headrace.module.supervisor import Supervisor
from headrace.policy.errors import HeadraceError
from headrace.spec.handler import Edge, ErrorType
from headrace.spec.module import ApplierConfig
from headrace.stream.frames import VERSION
from headrace.stream.messages import Catalog, CatalogChange, CopyRequest, CopyStart, TableFacts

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
            self._note_recipes(name)
            self._place(name)

    def follow_catalog(self, catalog: Catalog, was_watched: bool) -> None:
        ledger, gaps = self._ledger, []
        if isinstance(catalog, CatalogChange) and not ledger.position.has_catalog:
            return
        # Before the others, whose facts still tell what a new table used to be.
        self._admit({name: it for name, it in catalog.tables.items() if name not in ledger.tables})
        for name, facts in catalog.tables.items():
            state = ledger.tables[name]
            if state.facts != facts or state.gone or state.is_locked:
                gaps += [name] * follow(ledger.edit(name), facts, catalog, was_watched)
                self._place(name)
                self._note_recipes(name)
                self._kit.watch.forget_unsent_columns(state)
        for name in (
            catalog.gone if isinstance(catalog, CatalogChange) else ledger.tables.keys() - catalog.tables.keys()
        ):
            if name in ledger.tables and not ledger.tables[name].gone:
                ledger.edit(name).gone = True
        for name, state in ledger.unsettled().items():
            if state.partition_log.strays and not state.is_locked:
                ledger.edit(name).partition_log.look_for_strays(catalog)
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
        for name in self._ledger.tables:
            self._ledger.edit(name).note_gap()
        for name in flowing:
            self._ledger.edit(name).require("gap")
        self._errands.abandon("a gap in the stream got in between; try again once the resync has healed it")

    def count_unfinished(self) -> None:
        position = self._ledger.position
        if any(it.need != "copy" for it in self._wanted().values()):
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
        return frozenset(name for name, it in self._wanted().items() if name in states and it.after <= offset)

    def look_again(self) -> None:
        """Notices what has changed on the target, and judges what had to wait for the stream."""
        kit, ledger = self._kit, self._ledger
        ledger.prove_position()
        if kit.watch.look():
            kit.router.forget()
        kit.obstacles = {}
        lsn = ledger.position.lsn or 0
        for name, state in ledger.unsettled().items():
            if state.partition_log.is_due(lsn):
                ledger.edit(name).judge_partitions(lsn)
            if state.new_columns and not state.need and state.columns_added_at <= lsn:
                self._compare_new_columns(name, state)

    @property
    def is_judgement_due(self) -> bool:
        lsn = self._ledger.position.lsn or 0
        return any(
            (0 < it.columns_added_at <= lsn and not it.need) or it.partition_log.is_due(lsn)
            for it in self._ledger.unsettled().values()
        )

    def ask(self, offset: int, again: bool = False) -> None:
        """A capture that has just started, or has not heard from this session, is asked `again`."""
        ledger, errands = self._ledger, [it for it in self._errands.open.values() if not it.action]
        wanted = {name: it.after for name, it in self._wanted().items()}
        needs, again = (wanted, ledger.position.has_catalog, errands), again or self._asked is None
        if not again and needs == self._asked and time.monotonic() - self._asked_at < _ASK_AGAIN_SECONDS:
            return
        self._asked, self._asked_at = needs, time.monotonic()
        for it in errands:
            self._request(tables=it.tables, errand=it.id, keys=it.keys, digests=bool(it.at_position))
        if wanted or again or not ledger.position.has_catalog:
            everything = not ledger.position.has_catalog and self._config.target.initial_copy
            self._request(tables=None if everything else list(wanted), after=max([offset, *wanted.values()]))

    def ask_for_catalog(self) -> None:
        self._request(tables=[])
        self._asked = None

    @property
    def awaits_copy(self) -> bool:
        return bool(self._wanted())

    def _wanted(self) -> dict[str, TableState]:
        return {name: it for name, it in self._ledger.unsettled().items() if self._kit.is_wanted(name, it)}

    def _request(self, **what: object) -> None:
        who = {"graph": self._config.graph, "target": self._config.target.name, "reads": VERSION}
        self._send(CopyRequest.model_validate(who | what).model_dump_json().encode())

    def _admit(self, tables: Mapping[str, TableFacts]) -> None:
        ledger, mappings = self._ledger, self._kit.router.mappings
        later = ledger.position.has_catalog
        known = ledger.tables.items() if tables else ()
        former = {oid: name for name, it in known if it.joined for oid in (it.facts.oid, *it.facts.partitions)}
        uncopied = []
        for name, facts in tables.items():
            state = TableState(
                facts=facts,
                destination=mappings.destination(facts.destination),
                mapping=mappings.fingerprint(facts.destination),
                need="copy",
                may_wait=later and facts.by_pattern,
            )
            if facts.oid in former:
                _inherit(state, former[facts.oid], ledger.tables[former[facts.oid]])
            elif not later and not self._config.target.initial_copy and facts.membership:
                state.need, state.joined = None, True
                uncopied.append((state, self._kit.definitions.get(state.destination)))
            ledger.put(name, state)
            self._note_recipes(name)
        for state, table in uncopied:
            # Rolled back, so that the locks on thousands of tables do not add up.
            with self._kit.database.transaction(force_rollback=True):
                state.had_own_rows = bool(table and table.has_rows(self._kit.database))
        self._kit.watch.distrust(tables)

    def _note_recipes(self, name: str) -> None:
        """A table that waits for a resync keeps those of the values that it still holds."""
        state, mappings = self._ledger.tables[name], self._kit.router.mappings
        mapping = mappings.fingerprint(state.facts.destination)
        if mapping and state.facts.by_name.keys() - state.seen_columns:
            self._ledger.edit(name).seen_columns = sorted({*state.seen_columns, *state.facts.by_name})
        is_current = state.mapping == mapping
        if state.joined and (state.recipes is None or (is_current and not state.need)):
            recipes = recipes_of(state.facts, self._bind(state) if is_current else None)
            # While a mapping waits for a column, a new one may be the very column, under another name.
            is_waiting = mappings.absent_columns(state.facts.destination, state.facts.by_name)
            if recipes != state.recipes and not (is_waiting and state.recipes is not None):
                self._ledger.edit(name).recipes = recipes

    def _bind(self, state: TableState) -> BoundMapping | None:
        with suppress(MappingMismatch):
            return self._kit.router.mappings.bind_present(state.facts.relation(state.facts.destination))
        return None

    def _place(self, name: str) -> None:
        """An edit of either side's mappings resyncs the table, wherever it now goes."""
        mappings, state = self._kit.router.mappings, self._ledger.tables[name]
        destination = mappings.destination(state.facts.destination)
        mapping = mappings.fingerprint(state.facts.destination)
        if (destination, mapping) != (state.destination, state.mapping):
            if destination != state.destination:
                state.joined, state.target, state.recipes = False, None, None
            state.destination, state.mapping = destination, mapping
            state.require_for_columns({EVERY_COLUMN: "was mapped anew"}, "its mapping was edited")
            self._ledger.put(name, state)
            self._kit.watch.distrust([name])

    def _compare_new_columns(self, name: str, state: TableState) -> None:
        """Adding a column changes the old rows unseen. That needs no copy if the target's rows changed alike."""
        bound = self._bind(state)
        if bound and (
            computed := [it for it in state.new_columns if any(it in bound.inputs(name) for name in bound.computed)]
        ):
            cause = f"column {computed[0]} is new, and a formula gives its old rows' values"
            self._ledger.edit(name).require_for_columns(dict.fromkeys(computed, "was added"), cause)
        outputs = {bound.origin(it.name): it.name for it in bound.output.columns} if bound else {}
        present = state.target.by_name if state.target else {}
        lacking = [it for it in state.new_columns if it in outputs and outputs[it] not in present]
        if (lacking, 0) == (state.new_columns, state.columns_added_at):
            return
        for origin in (it for it in state.new_columns if it in outputs and it not in lacking):
            column, wanted = outputs[origin], state.backfills.pop(origin, state.facts.by_name[origin].backfill)
            if state.target and column in state.target.generated:
                state.source_changes[origin] = "was added"
            elif column not in state.blank_columns or state.blank_columns.pop(column) != wanted:
                cause = f"the old rows may have other values in new column {origin}"
                state.require_for_columns({origin: "was added"}, cause)
        self._ledger.edit(name).new_columns, state.columns_added_at = lacking, 0


def _inherit(state: TableState, name: str, former: TableState) -> None:
    """It was renamed or detached, and the target's table may have been too, rows and all."""
    is_renamed = former.facts.oid == state.facts.oid
    state.require("resync", f"it was {'renamed' if is_renamed else 'detached'} on the source")
    state.need, state.missed_removals, state.detached_from = "resync", True, None if is_renamed else name
    if former.target and not former.had_own_rows:
        state.inherited = (
            [former.target.oid] if is_renamed else [*former.target.partitions, *former.target.former_partitions]
        )
    if is_renamed:
        state.leftovers, state.keeps_leftovers = former.leftovers, former.keeps_leftovers


def _gap(reason: str, message: str) -> HeadraceError:
    return HeadraceError(Edge.QUEUE_APPLIER, reason, message, ErrorType.CONNECTION)
