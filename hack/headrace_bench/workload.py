"""What a workload is. In its SQL, {rows} is the number of preloaded rows, and {first} and {last} bound a backlog."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

Method = Literal["drain", "copy", "latency", "idle", "churn", "verify", "join", "kill", "resync", "throttle", "audit"]
Document = Mapping[str, object]

# Sizes are multiples of this, so that "1% of the vectors" is a whole number.
ROUNDING = 100


@dataclass(frozen=True)
class Variant:
    """One way to set Headrace and its target up. A workload's variants all drain the same backlog."""

    name: str = "headrace"
    target_setup: str = ""
    before_drain: str = ""
    skips: str | None = None
    """The subtype of constraint violation to CONTINUE past."""
    skipped_share: float = 0
    capture_mappings: Sequence[Document] = ()
    applier_mappings: Sequence[Document] = ()
    expected: Mapping[str, str] = field(default_factory=dict)
    """For each table that should differ from the source's, the query there that gives the target's rows."""


@dataclass(frozen=True)
class Workload:
    name: str
    summary: str
    setup: str
    """Run on both sides, so it has to be deterministic."""
    further_setup: Sequence[str] = ()
    """Steps that each need a transaction of their own."""
    transaction: str = ""
    """PL/pgSQL for transaction number `i`, which counts from 1 across all backlogs. It may use the bigint `k`."""
    changes_per_transaction: int = 1
    transactions: int = 0
    rows: int = 0
    method: Method = "drain"
    peers: Sequence[str] = ("native",)
    variants: Sequence[Variant] = (Variant(),)
    delay_seconds: float = 0
    churn: str = ""
    """Run on the source each second, by the method of that name."""
    damage: str = ""
    """Run on the target before each `verify --repair` or `resync`."""
    settings: Document = field(default_factory=dict)
    """More fields of the graph's spec."""

    @property
    def begins_empty(self) -> bool:
        """On the target."""
        return self.method in ("copy", "join", "kill", "throttle")

    def scaled(self, factor: float) -> Self:
        rows = max(ROUNDING, round(self.rows * factor / ROUNDING) * ROUNDING)
        return replace(self, rows=rows, transactions=max(1, round(self.transactions * factor)))
