"""Cuts the stream's messages into batches, giving each change the plan that fits its relation at that point.

It edits no table's state. What the stream implies for a table is returned as effects, which the transaction applies.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from headrace.applier.ddl.target_watch import TargetWatch
from headrace.applier.planning.batches import Batch, Step, Truncation
from headrace.applier.planning.failures import SHARED
from headrace.applier.planning.planner import Planner
from headrace.applier.planning.plans import Plan, Route
from headrace.applier.state.store import MetadataStore
from headrace.applier.state.tables import TableState
from headrace.policy.continuity import Replay
from headrace.policy.errors.failed_change import Failure
from headrace.rows import Relation
from headrace.spec.handler import ErrorType
from headrace.spec.tables import TableName
from headrace.stream import pgoutput
from headrace.stream.messages import LOST, PARTITION_WRITTEN, SKIPPED, SkippedVector
from headrace.stream.pgoutput import BEGIN, DELETE, INSERT, RELATION, TRUNCATE, UPDATE

_CHANGES = frozenset((INSERT, UPDATE, DELETE))
_NEW_ROW_ONLY = ord("N")


class Effect(NamedTuple):
    table: str
    edit: Callable[[TableState], object]


class Scanner:
    def __init__(self, store: MetadataStore, planner: Planner, watch: TargetWatch) -> None:
        self.used: dict[str, Route] = {}
        """By source table, the routes that the open transaction relies on."""
        self.runs_users_code = False
        """Whether any of their tables does."""
        self._store = store
        self._planner = planner
        self._watch = watch
        self._by_message: dict[bytes, tuple[str, Route | None]] = {}
        self._by_id: dict[bytes, Route | None] = {}
        self._names: dict[bytes, str] = {}
        self._unused: set[Plan] = set()
        self._lost: set[str] = set()
        """The tables of which the messages in hand lack a change."""

    def forget(self) -> None:
        """To be called when a table's state or definition has changed."""
        self._by_message, self._unused = {}, set()

    def end_transaction(self) -> None:
        self.used, self.runs_users_code, self._lost = {}, False, set()
        self._planner.sharing.forget()

    def route_to_write(self, relation: Relation, is_copy: bool = False) -> Route:
        """The table's signature is then no older than the definition that the route goes by."""
        while self._watch.review((route := self._planner.route(relation, None, is_copy, self._lost)).destination):
            pass
        self._use(route)
        return route

    def are_routes_outdated(self) -> bool:
        """Whether DDL, or another graph's arrival, has made any of the open transaction's plans wrong."""
        return self._planner.definitions.drop_outdated(it.destination for it in self.used.values()) or any(
            isinstance(it, Plan) and it.assumes_no_sharing and self._planner.sharing.is_shared(name, it.table)
            for name, it in self.used.items()
        )

    def scan(self, messages: list[bytes], batch: Batch, replay: Replay | None) -> list[Effect]:
        add_step, add_payload, routes = batch.steps.append, batch.payloads.append, self._by_id
        repeat, start, missed = False, len(batch.steps), set[str]()
        for message in messages:
            kind = message[0]
            if kind in _CHANGES:
                route = routes[message[1:5]]
                add_step(None if repeat or route is None or kind in route.skipped else route)
                add_payload(message)
                if route is None and not repeat and message[5] != _NEW_ROW_ONLY:
                    missed.add(self._names[message[1:5]])
            elif kind == BEGIN:
                if batch.unit is None:
                    batch.starts.append(len(batch.steps))
                    batch.begins.append(message)
                repeat = replay is not None and replay.is_repeat(pgoutput.decode_begin(message))
            elif kind == RELATION:
                self._names[message[1:5]], route = self._by_message.get(message) or self._route_of(message)
                routes[message[1:5]] = route
                if route:
                    self._use(route)
                    batch.is_plain = batch.is_plain and not route.failure
            elif kind == TRUNCATE:
                batch.add(None if repeat else self._truncation(message, batch), message)
            elif kind == SKIPPED:
                marker = SkippedVector.model_validate_json(message[1:])
                batch.add(marker if not repeat and self._is_flowing(str(marker.table)) else None, message)
            elif kind == LOST and not repeat:
                self._lose(int.from_bytes(message[1:5]))
            elif kind == PARTITION_WRITTEN and not repeat:
                for name in self._named(int.from_bytes(message[1:5])):
                    batch.note(name, int.from_bytes(message[5:9]))
        return list(self._effects(batch, start, missed))

    def effects_of_use(self, plan: Plan) -> Iterator[Effect]:
        """Rows that are written in this shape may not be as the table's state supposes."""
        self._unused.discard(plan)
        name, default_is = str(plan.source.table), self._planner.definitions.default_is
        state = self._store.tables[name]
        for it in plan.own_columns:
            blanks = state.blank_columns
            if it.name in blanks and (plan.table.has_triggers or not default_is(it, blanks[it.name])):
                yield Effect(name, partial(TableState.note_written, column=it.name))
        sent, listed = [it.name for it in plan.source.columns], list(state.facts.by_name)
        if plan.is_of_stream and [it for it in sent if it in listed] != [it for it in listed if it in sent]:
            yield Effect(name, lambda it: it.require("resync", "columns changed places on the source"))

    def _effects(self, batch: Batch, start: int, missed: set[str]) -> Iterator[Effect]:
        lost, self._lost = self._lost, set()
        yield from (Effect(name, lambda it: it.require("gap")) for name in lost)
        for name in missed:
            if (state := self._store.tables.get(name)) and state.joined and not state.missed_removals:
                yield Effect(name, TableState.note_missed_removal)
        # A frame may open with a table's former shape, which none of its changes has.
        steps = set(map(id, batch.steps[start:])) if self._unused else ()
        for plan in [it for it in self._unused if id(it) in steps]:
            if (fill := self._store.tables[name := str(plan.source.table)].fill) and not fill.was_streamed:
                yield Effect(name, TableState.note_streamed)
            yield from self.effects_of_use(plan)

    def _use(self, route: Route) -> None:
        self.used[str(route.source.table)] = route
        self.runs_users_code |= isinstance(route, Plan) and route.table.runs_users_code

    def _route_of(self, message: bytes) -> tuple[str, Route | None]:
        relation = pgoutput.decode_relation(message)
        state = self._store.tables.get(name := str(relation.table))
        if state is None or state.facts.oid != relation.oid:
            # Its rows go by another name for now, and would be missed under the one that we know.
            self._lose(relation.oid)
            if state and self._is_flowing(name):
                self._lose(state.facts.oid)
        route = self.route_to_write(relation) if self._is_flowing(name) else None
        if isinstance(route, Plan):
            self._unused.add(route)
        self._by_message[message] = name, route
        return name, route

    def _is_flowing(self, name: str) -> bool:
        state = self._store.tables.get(name)
        return state is not None and state.is_flowing and name not in self._lost

    def _named(self, oid: int) -> list[str]:
        return [name for name, it in self._store.tables.items() if it.facts.oid == oid]

    def _lose(self, oid: int) -> None:
        for name in filter(self._is_flowing, self._named(oid)):
            self._lost.add(name)
            self._by_id[oid.to_bytes(4)], self._by_message = None, {}

    def _truncation(self, message: bytes, batch: Batch) -> Step:
        keys, planner = pgoutput.truncated_relations(message), self._planner
        for name in (self._names[key] for key in keys):
            state = self._store.tables.get(name)
            if state and "T" not in planner.mappings.skipped_opcodes(state.facts.destination):
                batch.note(name)
        routes = [it for key in keys if (it := self._by_id[key]) and TRUNCATE not in it.skipped]
        plans = [it for it in routes if isinstance(it, Plan)]
        emptied = {it.destination for it in routes}
        for route in routes:
            if failure := self._obstacle(route, emptied) if isinstance(route, Plan) else route.failure:
                return Truncation((route, *(it for it in routes if it is not route)), failure)
        referring = {it.other_table for plan in plans for it in plan.table.constraints if not it.on_new_rows}
        by_delete = any(planner.is_waiting(it, self._lost) for it in referring - emptied)
        return Truncation(tuple(routes), None, by_delete) if routes else None

    def _obstacle(self, plan: Plan, emptied: set[TableName]) -> Failure | None:
        if self._planner.sharing.is_shared(str(plan.source.table), plan.table):
            summary = "another table or graph feeds it too, and a TRUNCATE would remove those rows"
            return Failure(ErrorType.DML, None, SHARED, summary)
        for it in plan.referenced_by:
            if it.other_table not in {*emptied, *plan.table.family}:
                summary = f"{it.other_table} refers to it, and is not truncated with it (constraint {it.name})"
                return Failure(ErrorType.DML, None, "0A000", summary, it.name)
        return None
