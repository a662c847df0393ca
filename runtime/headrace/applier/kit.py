"""What every transaction of a session, and every command, works with."""

from dataclasses import dataclass, field

from headrace.applier.careful import CarefulPath
from headrace.applier.checks import access_findings
from headrace.applier.conflicts import Conflicts
from headrace.applier.definitions import Definitions
from headrace.applier.ledger import Ledger
from headrace.applier.router import Router
from headrace.applier.sieve import Sieve
from headrace.applier.target_watch import TargetWatch
from headrace.applier.tracking import TableState
from headrace.module.database import Database
from headrace.module.reporter import Reporter
from headrace.spec.tables import TableName


@dataclass
class Kit:
    database: Database
    ledger: Ledger
    conflicts: Conflicts
    definitions: Definitions
    watch: TargetWatch
    router: Router
    careful: CarefulPath
    sieve: Sieve
    caution: int = 0
    """How many chunks go straight to the careful path, because the fast one has just been in vain."""
    misses: int = 0
    obstacles: dict[str, str | None] = field(default_factory=dict)
    """What `obstacle` has found since the last look at the target."""

    def obstacle(self, name: str, state: TableState) -> str | None:
        """Why a table that may wait, while the rest goes on, cannot be copied yet."""
        if state.gone or state.facts.withheld or not (state.need and state.may_wait):
            return None
        if name not in self.obstacles:
            self.obstacles[name] = self._find_obstacle(name, state)
        return self.obstacles[name]

    def is_wanted(self, name: str, state: TableState) -> bool:
        """Whether a copy of it is to be asked for."""
        return bool(state.need) and not (state.gone or state.facts.withheld or self.obstacle(name, state))

    def report_tables(self, reporter: Reporter) -> None:
        states = self.ledger.unsettled()
        differing = {
            name: why for name, it in states.items() if (why := self.obstacle(name, it) or it.difference(name))
        }
        unproved = {name: why for name, it in states.items() if name not in differing and (why := it.open_doubt(name))}
        reporter.figures.skipped = sum(it.skipped for it in states.values())
        reporter.set_out_of_sync(differing, unproved)
        waits = (it.waiting_since for name, it in states.items() if self.is_wanted(name, it))
        reporter.waiting_since = min(filter(None, waits), default=None)

    def _find_obstacle(self, name: str, state: TableState) -> str | None:
        if state.target is None or state.target.is_missing:
            return f"{name} waits until the target has {state.destination}; `headrace schema` prints the DDL."
        for finding in access_findings(self.database, state.destination):
            return f"{name} waits for a privilege on the target. Run: {finding.cure}"
        parent = self.ledger.tables.get(state.detached_from or "")
        table = self.definitions.get(state.destination) if parent else None
        if parent and table and parent.destination != state.destination and parent.destination in table.family:
            return f"{name} was detached on the source, and waits until it is detached on the target too."
        if not state.joined and (misfit := self.router.route(state.facts.relation(TableName.parse(name))).failure):
            return f"{name} waits, because {misfit.summary}."
        return None
