"""Which tables differ or may, and which of them could be copied now."""

from headrace.applier.planning.planner import Planner
from headrace.applier.state.store import MetadataStore
from headrace.applier.state.tables import TableState
from headrace.applier.target.preflight import access_findings
from headrace.module.reporter import Reporter


class SyncStatus:
    def __init__(self, store: MetadataStore, planner: Planner) -> None:
        self._store = store
        self._planner = planner
        self._obstacles: dict[str, str | None] = {}

    def forget(self) -> None:
        """To be called after each look at the target."""
        self._obstacles = {}

    def obstacle(self, name: str, state: TableState) -> str | None:
        """Why a table that may wait, while the rest goes on, cannot be copied yet."""
        if state.gone or state.facts.withheld or not (state.need and state.may_wait):
            return None
        if name not in self._obstacles:
            self._obstacles[name] = self._find_obstacle(name, state)
        return self._obstacles[name]

    def wanted(self) -> dict[str, TableState]:
        """The tables of which a copy is to be asked for."""
        waiting = {name: it for name, it in self._store.unsettled().items() if it.need and not it.gone}
        return {name: it for name, it in waiting.items() if not (it.facts.withheld or self.obstacle(name, it))}

    def parents(self, state: TableState) -> list[str]:
        table = self._planner.definitions.get(state.destination)
        referred = [it.other_table for it in table.constraints if it.on_new_rows and it.other_table] if table else []
        return [name for it in referred for name in self._store.feeders(it)]

    @property
    def is_copying(self) -> bool:
        return bool(self.wanted()) or any(map(self.may_be_checked, self._store.unsettled().values()))

    def may_be_checked(self, state: TableState) -> bool:
        if not state.unchecked or state.need or state.gone:
            return False
        return not any(self._store.tables[it].need and not self._store.tables[it].gone for it in self.parents(state))

    def report(self, reporter: Reporter) -> None:
        states = dict(sorted(self._store.unsettled().items()))
        differing = {
            name: why for name, it in states.items() if (why := self.obstacle(name, it) or it.difference(name))
        }
        unproved = {name: why for name, it in states.items() if name not in differing and (why := it.open_doubt(name))}
        reporter.figures.skipped = sum(it.skipped for it in states.values())
        reporter.set_out_of_sync(differing, unproved)
        reporter.waiting_since = min(filter(None, (it.waiting_since for it in self.wanted().values())), default=None)

    def _find_obstacle(self, name: str, state: TableState) -> str | None:
        if state.target is None or state.target.is_missing:
            return f"{name} waits until the target has {state.destination}; `headrace schema` prints the DDL."
        for finding in access_findings(self._store.database, state.destination):
            return f"{name} waits for a privilege on the target. Run: {finding.cure}"
        parent = self._store.tables.get(state.detached_from or "")
        table = self._planner.definitions.get(state.destination) if parent else None
        if parent and table and parent.destination != state.destination and parent.destination in table.family:
            return f"{name} was detached on the source, and waits until it is detached on the target too."
        if not state.joined and (misfit := self._planner.present_route(name).failure):
            return f"{name} waits, because {misfit.summary}."
        return None
