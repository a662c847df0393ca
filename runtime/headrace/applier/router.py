"""Turns the stream's messages into chunks, giving each change the plan that fits its relation at that point."""

from functools import lru_cache

from headrace.applier.chunks import Chunk, Step, Truncation
from headrace.applier.definitions import Definitions
from headrace.applier.failures import SHARED, Failure, misfit, refused_truncation
from headrace.applier.ledger import Ledger
from headrace.applier.plans import Plan, Route, find_misfit
from headrace.applier.sharing import Sharing
from headrace.applier.target_watch import TargetWatch
from headrace.mapping.bound import BoundMapping
from headrace.mapping.errors import MappingMismatch
from headrace.mapping.tables import Mappings
from headrace.policy.continuity import Replay
from headrace.rows import Relation
from headrace.spec.tables import TableName
from headrace.stream import pgoutput
from headrace.stream.messages import LOST, PARTITION_WRITTEN, SKIPPED, SkippedVector, TableFacts
from headrace.stream.pgoutput import BEGIN, DELETE, INSERT, RELATION, TRUNCATE, UPDATE

_CHANGES = frozenset((INSERT, UPDATE, DELETE))
_NEW_ROW_ONLY = ord("N")


class Router:
    def __init__(self, ledger: Ledger, definitions: Definitions, mappings: Mappings, watch: TargetWatch) -> None:
        self.used: dict[str, Route] = {}
        """By source table, the routes that the open transaction relies on."""
        self.runs_users_code = False
        """Whether any of their tables does."""
        self.sharing = Sharing(ledger)
        self.mappings = mappings
        self._ledger = ledger
        self._definitions = definitions
        self._watch = watch
        self._by_message: dict[bytes, Route | None] = {}
        self._by_id: dict[bytes, Route | None] = {}
        self._names: dict[bytes, str] = {}
        self._unused: set[Plan] = set()

    def forget(self) -> None:
        """To be called when a table's state or definition has changed."""
        self._by_message, self._unused = {}, set()

    def end_transaction(self) -> None:
        self.used, self.runs_users_code, self.sharing = {}, False, Sharing(self._ledger)

    def route(
        self, relation: Relation, arriving: frozenset[str] = frozenset(), facts: TableFacts | None = None
    ) -> Route:
        """`arriving` names the tables that are in the same copy, and so are whole by the time that rules are judged."""
        name = str(relation.table)
        facts = facts or self._ledger.tables[name].facts
        destination = self.mappings.destination(facts.destination)
        skipped = self.mappings.skipped_opcodes(facts.destination)
        table = self._definitions.get(destination)
        try:
            bound = self._bind(name, relation._replace(table=facts.destination))
        except MappingMismatch as error:
            return Route(relation, destination, skipped, misfit("42703", str(error)))
        failure = find_misfit(bound, table, facts.unsent_columns)
        if failure or table is None:
            return Route(relation, destination, skipped, failure)
        # A foreign key cannot be judged against a table that is waiting for its rows.
        rules = [
            it
            for it in table.rules
            if not self._is_waiting(it.other_table, arriving) and (it.validated or not arriving)
        ]
        is_shared = any(it.follows_key for it in bound.output.columns) and self.sharing.is_shared(name, table)
        return Plan(
            relation, bound, table, skipped, rules, {oid: it.form for oid, it in facts.types.items()}, is_shared
        )

    def _bind(self, name: str, relation: Relation) -> BoundMapping:
        """A mapping may wait for a new column, as long as nothing passes in clear that was not doing so already."""
        state, columns = self._ledger.tables.get(name), [it.name for it in relation.columns]
        recipes = state.recipes.values() if state and state.recipes else ()
        known = {column for it in recipes if not it.is_computed_here for column in it.sent_as}
        is_awaited = self.mappings.absent_columns(relation.table, columns).isdisjoint(
            state.seen_columns if state else ()
        )
        is_safe = is_awaited and self.mappings.clear_columns(relation.table, columns) <= known
        return self.mappings.bind_present(relation) if is_safe else self.mappings.bind(relation)

    def route_to_write(self, relation: Relation, arriving: frozenset[str] = frozenset()) -> Route:
        """The table's signature is then no older than the definition that the route goes by."""
        route = self.route(relation, arriving)
        while self._watch.review(route.destination):
            route = self.route(relation, arriving)
        self._use(route)
        return route

    def _use(self, route: Route) -> None:
        self.used[str(route.source.table)] = route
        self.runs_users_code |= isinstance(route, Plan) and route.table.runs_users_code

    def are_routes_outdated(self) -> bool:
        """Whether DDL, or another graph's arrival, has made any of the open transaction's plans wrong."""
        if self._definitions.drop_outdated(it.destination for it in self.used.values()):
            return True
        return any(
            isinstance(it, Plan) and it.assumes_no_sharing and self.sharing.is_shared(name, it.table)
            for name, it in self.used.items()
        )

    def scan(self, messages: list[bytes], chunk: Chunk, replay: Replay | None) -> None:
        add_step, add_payload, routes = chunk.steps.append, chunk.payloads.append, self._by_id
        repeat, start = False, len(chunk.steps)
        for message in messages:
            kind = message[0]
            if kind in _CHANGES:
                route = routes[message[1:5]]
                add_step(None if repeat or route is None or kind in route.skipped else route)
                add_payload(message)
                if route is None and not repeat and message[5] != _NEW_ROW_ONLY:
                    self._miss_removal(self._names[message[1:5]])
            elif kind == BEGIN:
                if chunk.unit is None:
                    chunk.starts.append(len(chunk.steps))
                    chunk.begins.append(message)
                repeat = replay is not None and replay.is_repeat(pgoutput.decode_begin(message))
            elif kind == RELATION:
                routes[message[1:5]] = route = self._route_of(message)
                if route:
                    self._use(route)
                    chunk.is_plain = chunk.is_plain and not route.failure
            elif kind == TRUNCATE:
                chunk.add(None if repeat else self._truncation(message, chunk), message)
            elif kind == SKIPPED:
                chunk.add(None if repeat else self.marker(message), message)
            elif kind == LOST and not repeat:
                self._lose(int.from_bytes(message[1:5]))
            elif kind == PARTITION_WRITTEN and not repeat:
                for name in self._named(int.from_bytes(message[1:5])):
                    chunk.note(name, int.from_bytes(message[5:9]))
        # A frame may open with a table's former shape, which none of its changes has.
        if self._unused:
            steps = set(map(id, chunk.steps[start:]))
            for plan in [it for it in self._unused if id(it) in steps]:
                self.note_use(plan)

    def note_use(self, plan: Plan) -> None:
        """Rows that are written in this shape may not be as the table's state supposes."""
        self._unused.discard(plan)
        name = str(plan.source.table)
        state = self._ledger.tables[name]
        for column in plan.own_columns:
            if column.name in state.blank_columns and (
                plan.table.has_triggers or not self._definitions.default_is(column, state.blank_columns[column.name])
            ):
                del self._ledger.edit(name).blank_columns[column.name]
        sent, listed = [it.name for it in plan.source.columns], list(state.facts.by_name)
        if [it for it in sent if it in listed] != [it for it in listed if it in sent]:
            self._ledger.edit(name).require("resync", "columns changed places on the source")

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
            route = self.route_to_write(relation) if self._is_flowing(relation.table, relation.oid) else None
            self._by_message[message] = route
            if isinstance(route, Plan):
                self._unused.add(route)
        self._names[message[1:5]] = _name_in(message)
        return self._by_message[message]

    def _is_flowing(self, table: TableName, oid: int | None = None) -> bool:
        state = self._ledger.tables.get(str(table))
        if state and state.need is None and oid not in (None, state.facts.oid):
            self._lose(state.facts.oid)
        return state is not None and state.need is None

    def _is_waiting(self, table: TableName | None, arriving: frozenset[str] = frozenset()) -> bool:
        states = (self._ledger.tables[it] for it in self._ledger.feeders(table) if it not in arriving) if table else ()
        return any(it.need or it.facts.withheld for it in states)

    def _named(self, oid: int) -> list[str]:
        return [name for name, it in self._ledger.tables.items() if it.facts.oid == oid]

    def _miss_removal(self, name: str) -> None:
        state = self._ledger.tables.get(name)
        if state and state.joined and not state.missed_removals:
            self._ledger.edit(name).missed_removals = True

    def _lose(self, oid: int) -> None:
        for name in self._named(oid):
            if self._ledger.tables[name].need is None:
                self._ledger.edit(name).require("gap")
                self._by_id[oid.to_bytes(4)] = None
                self._by_message = {}

    def _truncation(self, message: bytes, chunk: Chunk) -> Step:
        keys = pgoutput.truncated_relations(message)
        for name in (self._names[key] for key in keys):
            state = self._ledger.tables.get(name)
            if state and "T" not in self.mappings.skipped_opcodes(state.facts.destination):
                chunk.note(name)
        routes = [it for key in keys if (it := self._by_id[key]) and TRUNCATE not in it.skipped]
        plans = [it for it in routes if isinstance(it, Plan)]
        emptied = {it.destination for it in plans}
        for route in routes:
            if failure := self._obstacle(route, emptied) if isinstance(route, Plan) else route.failure:
                return Truncation((route, *(it for it in routes if it is not route)), failure)
        referring = {it.other_table for plan in plans for it in plan.table.rules if not it.on_new_rows}
        return Truncation(tuple(routes), None, any(map(self._is_waiting, referring - emptied))) if routes else None

    def _obstacle(self, plan: Plan, emptied: set[TableName]) -> Failure | None:
        if self.sharing.is_shared(str(plan.source.table), plan.table):
            summary = "another table or graph feeds it too, and a TRUNCATE would remove those rows"
            return refused_truncation(SHARED, summary)
        for rule in plan.referenced_by:
            if rule.other_table not in {*emptied, *plan.table.family}:
                summary = (
                    f"{rule.other_table} refers to it, and is not truncated with it (constraint {rule.constraint})"
                )
                return refused_truncation("0A000", summary, rule.constraint)
        return None


@lru_cache(maxsize=4096)
def _name_in(relation: bytes) -> str:
    return str(pgoutput.decode_relation(relation).table)
