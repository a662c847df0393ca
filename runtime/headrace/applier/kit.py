"""What every transaction of a session, and every command, works with."""

from dataclasses import dataclass

from headrace.applier.careful import CarefulPath
from headrace.applier.conflicts import Conflicts
from headrace.applier.definitions import Definitions
from headrace.applier.ledger import Ledger
from headrace.applier.router import Router
from headrace.applier.sieve import Sieve
from headrace.applier.tracking import TableState
from headrace.module.database import Database
from headrace.module.reporter import Reporter


@dataclass
class Kit:
    database: Database
    ledger: Ledger
    conflicts: Conflicts
    definitions: Definitions
    router: Router
    careful: CarefulPath
    sieve: Sieve
    caution: int = 0
    """How many chunks go straight to the careful path, because the fast one has just been in vain."""
    misses: int = 0

    def is_missing(self, state: TableState) -> bool:
        return bool(state.need) and state.may_wait and self.definitions.get(state.destination) is None

    def report_tables(self, reporter: Reporter) -> None:
        states = self.ledger.tables
        reporter.figures.skipped = sum(it.skipped for it in states.values())
        found = (it.difference(name, self.is_missing(it)) for name, it in states.items())
        reporter.set_out_of_sync([sentence for sentence in found if sentence])
