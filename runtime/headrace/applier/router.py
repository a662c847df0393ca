"""Turns the stream's messages into chunks, giving each vector the plan that fits its relation at that point."""

from headrace.applier.chunks import Chunk, Step, Truncation
from headrace.applier.definitions import Definitions
from headrace.applier.failures import misfit
from headrace.applier.ledger import Ledger
from headrace.applier.plans import Plan, Route, find_misfit
from headrace.mapping.errors import MappingMismatch
from headrace.mapping.tables import Mappings
from headrace.policy.continuity import Replay
from headrace.rows import Relation
from headrace.spec.tables import TableName
from headrace.stream import pgoutput
from headrace.stream.messages import LOST, SKIPPED, SkippedVector
from headrace.stream.pgoutput import BEGIN, DELETE, INSERT, RELATION, TRUNCATE, UPDATE

_CHANGES = frozenset((INSERT, UPDATE, DELETE))


class Router:
    def __init__(self, ledger: Ledger, definitions: Definitions, mappings: Mappings) -> None:
        self.used: set[TableName] = set()
        """The target tables whose definitions the open transaction relies on."""
        self.mappings = mappings
        self._ledger = ledger
        self._definitions = definitions
        self._by_message: dict[bytes, Route | None] = {}
        self._by_id: dict[bytes, Route | None] = {}

    def forget(self) -> None:
        """To be called when a table's state or definition has changed."""
        self._by_message = {}

    def route(self, relation: Relation, arriving: frozenset[str] = frozenset()) -> Route:
        """`arriving` names the tables that are in the same copy, and so are whole by the time that rules are judged."""
        facts = self._ledger.tables[str(relation.table)].facts
        destination, skipped = (
            self.mappings.destination(facts.destination),
            self.mappings.skipped_opcodes(facts.destination),
        )
        self.used.add(destination)
        try:
            bound = self.mappings.bind(relation._replace(table=facts.destination))
        except MappingMismatch as error:
            return Route(relation, destination, skipped, misfit("42703", str(error)))
        table = self._definitions.get(destination)
        failure = find_misfit(bound, table, facts.unsent_columns)
        if failure or table is None:
            return Route(relation, destination, skipped, failure)
        # A foreign key cannot be judged against a table that is waiting for its rows.
        waiting = (
            {
                it.destination
                for name, it in self._ledger.tables.items()
                if (it.need or it.facts.withheld) and name not in arriving
            }
            if table.rules
            else set()
        )
        rules = [it for it in table.rules if it.other_table not in waiting and (it.validated or not arriving)]
        return Plan(relation, bound, table, skipped, rules)

    def scan(self, messages: list[bytes], chunk: Chunk, replay: Replay | None) -> None:
        add_step, add_payload, routes = chunk.steps.append, chunk.payloads.append, self._by_id
        repeat = False
        for message in messages:
            kind = message[0]
            if kind in _CHANGES:
                route = routes[message[1:5]]
                add_step(None if repeat or route is None or kind in route.skipped else route)
                add_payload(message)
            elif kind == BEGIN:
                if chunk.unit is None:
                    chunk.starts.append(len(chunk.steps))
                    chunk.begins.append(message)
                repeat = replay is not None and replay.is_repeat(pgoutput.decode_begin(message))
            elif kind == RELATION:
                routes[message[1:5]] = route = self._route_of(message)
                if route:
                    self.used.add(route.destination)
                    chunk.is_plain = chunk.is_plain and not route.failure
            elif kind == TRUNCATE:
                chunk.add(None if repeat else self._truncation(message, chunk), message)
            elif kind == SKIPPED:
                chunk.add(None if repeat else self.marker(message), message)
            elif kind == LOST and not repeat:
                self._lose(int.from_bytes(message[1:5]))

    def marker(self, message: bytes) -> Step:
        marker = SkippedVector.model_validate_json(message[1:])
        return marker if self._is_flowing(marker.table) else None

    def _route_of(self, message: bytes) -> Route | None:
        if message not in self._by_message:
            relation = pgoutput.decode_relation(message)
            state = self._ledger.tables.get(str(relation.table))
            if state is None or state.facts.oid != relation.oid:
                # Its rows go by another name for now, and would be missed under the one that we know.
                self._lose(relation.oid)
            self._by_message[message] = self.route(relation) if self._is_flowing(relation.table, relation.oid) else None
        return self._by_message[message]

    def _is_flowing(self, table: TableName, oid: int | None = None) -> bool:
        state = self._ledger.tables.get(str(table))
        if state and state.need is None and oid not in (None, state.facts.oid):
            self._lose(state.facts.oid)
        return state is not None and state.need is None

    def _lose(self, oid: int) -> None:
        for name, state in self._ledger.tables.items():
            if state.facts.oid == oid and state.need is None:
                self._ledger.edit(name).require("gap")
                self._by_id[oid.to_bytes(4)] = None
                self.forget()

    def _truncation(self, message: bytes, chunk: Chunk) -> Step:
        found = (self._by_id[key] for key in pgoutput.truncated_relations(message))
        routes = [it for it in found if it and TRUNCATE not in it.skipped]
        for route in routes:
            name = str(route.source.table)
            failure = route.failure
            if not failure and self._ledger.is_shared(name):
                failure = misfit("55000", "another table or graph feeds it too, and a TRUNCATE would remove those rows")
            if failure:
                return Truncation((route, *(it for it in routes if it is not route)), failure)
        commit = chunk.unit or pgoutput.decode_begin(chunk.begins[-1])
        for route in routes:
            if self._ledger.tables[str(route.source.table)].facts.partitions:
                self._ledger.edit(str(route.source.table)).truncated(commit.xid)
        return Truncation(tuple(routes), None) if routes else None
