"""Loads a first copy that release 0.1.0 left in the topic, where it holds whole tables in one unit.

It takes only the tables that are empty and as the copy knew them. The others are copied by ranges like any other.
"""

from dataclasses import dataclass

from headrace.applier.commit.transaction import Transaction
from headrace.applier.copy.fills import begin_fill, finish_fill, note_unchecked
from headrace.applier.copy.loader import Loader
from headrace.applier.copy.resync import CannotMend
from headrace.applier.planning.plans import Plan
from headrace.applier.state.tables import TableState
from headrace.stream import pgoutput
from headrace.stream.messages import ROWS, SKIPPED, TABLE_END, CopyStart
from headrace.stream.pgoutput import RELATION


def usable_tables(start: CopyStart, wanted: dict[str, TableState], lsn: int) -> set[str]:
    def fits(name: str, state: TableState) -> bool:
        then, now = start.tables.get(name), state.facts
        return bool(
            then and (then.columns, then.membership, then.mapping) == (now.columns, now.membership, now.mapping)
        )

    first = {name for name, it in wanted.items() if it.need == "copy" and not it.fill and fits(name, it)}
    return first if start.lsn >= lsn and not start.errand else set()


@dataclass
class ReleasedCopy:
    _transaction: Transaction
    _start: CopyStart
    _names: set[str]

    def __post_init__(self) -> None:
        self._loader = Loader(self._transaction)
        self._plan: Plan | None = None

    def take(self, messages: list[bytes]) -> None:
        """Raises CannotMend at a row on which a formula of capture failed."""
        for message in messages:
            if message[0] == RELATION:
                self._plan = self._begin(str(pgoutput.decode_relation(message).table))
            elif self._plan and message[0] == ROWS:
                self._loader.load(self._plan, message[5:])
            elif self._plan and message[0] == SKIPPED:
                raise CannotMend
            elif self._plan and message[0] == TABLE_END:
                fill = self._transaction.store.tables[str(self._plan.source.table)].fill
                assert fill
                finish_fill(self._transaction, self._plan, fill)
                self._plan = None

    def _begin(self, name: str) -> Plan | None:
        transaction, store = self._transaction, self._transaction.store
        if name not in self._names or store.tables[name].joined:
            return None
        route = transaction.route(name)
        if not isinstance(route, Plan) or route.skipped or route.table.has_rows(store.database):
            return None
        empty = [oid for oid, it in self._start.tables[name].partitions.items() if it.is_empty]
        begin_fill(transaction, route, empty, in_pieces=False).pieces = "loaded"
        note_unchecked(store.tables[name], route, may_have_stale_rows=True)
        return plan if isinstance(plan := transaction.route(name), Plan) else None
