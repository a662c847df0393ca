"""The spec of a ReplicationGraph."""

import re
from typing import Literal

from pydantic import Field

from headrace.spec.base import Spec
from headrace.spec.connections import Connection, Queue
from headrace.spec.mappings import TableMapping
from headrace.spec.patterns import Duration, Identifier, Size, SlotName, TargetName
from headrace.spec.pods import Pods
from headrace.spec.rules import FieldsRule, Immutable


def _bytes_of(size: str) -> int:
    digits = size.rstrip("kKMGTi")
    unit = size[len(digits) :]
    return int(float(digits) * (1024 if unit.endswith("i") else 1000) ** " KMGT".index(unit[:1].upper() or " "))


class TableSelector(Spec):
    name: str = Field(max_length=512)
    """A table, spelled as in SQL, or a pattern with *, which also picks up tables created later."""
    insert_only: bool = False
    """Publish inserts alone, which is safe for a table with no key."""


class Slot(Spec):
    name: SlotName | None = None
    """The replication slot; made from the graph's namespace and name if omitted. It cannot be changed."""
    max_retained_wal: Size = "20Gi"
    """The most WAL that a stopped capture keeps. Past it the slot is dropped, and a resync follows."""

    @property
    def max_retained_wal_bytes(self) -> int:
        return _bytes_of(self.max_retained_wal)


class Publication(Spec):
    name: Identifier | None = None
    """The publication; made from the graph's namespace and name if omitted. It cannot be changed."""
    managed: bool = True
    """Whether Headrace creates and maintains it. If false, a DBA has made it."""


class Source(Spec):
    connection: Connection
    """The source database."""
    tables: list[TableSelector] = Field(min_length=1)
    """The tables to replicate. An exact name overrides a pattern."""
    exclude: list[str] = Field(default_factory=list)
    """Names or patterns that the patterns in tables do not pick up."""
    keyless_tables: Literal["Refuse", "SetReplicaIdentityFull"] = "Refuse"
    """What to do about a table with no replica identity, whose updates would fail once it is published."""
    slot: Slot = Field(default_factory=Slot)
    """The replication slot."""
    publication: Publication = Field(default_factory=Publication)
    """The publication."""
    mappings: list[TableMapping] = Field(default_factory=list)
    """Mappings that run in capture, before anything reaches Kafka."""
    pods: Pods | None = None
    """Settings of the capture pod."""

    immutable = (
        Immutable("slot.name", "the slot's name cannot be changed; restore it, or make a new graph"),
        Immutable("publication.name", "the publication's name cannot be changed; restore it, or make a new graph"),
    )


class TargetOptions(Spec):
    save_to_db: bool = Field(default=True, alias="save.skipped.tx.to.db")
    """Record failed changes in the target's conflict table."""
    save_to_kafka: bool = Field(default=False, alias="save.skipped.tx.to.kafka")
    """Record constraint violations in the conflict topic."""


class Target(Spec):
    name: TargetName
    """Names the target in status, in handlers and on the command line."""
    connection: Connection
    """The target database."""
    initial_copy: bool = True
    """Copy the source's existing rows before streaming."""
    metadata_schema: Identifier = "grdl"
    """The schema that holds Headrace's own tables. It cannot be changed."""
    options: TargetOptions = Field(default_factory=TargetOptions)
    """Where failed changes are recorded, besides the error topic."""
    mappings: list[TableMapping] = Field(default_factory=list)
    """Mappings that run in this target's applier."""
    suspend: bool | None = None
    """Pause this applier."""
    pods: Pods | None = None
    """Settings of this applier's pod."""

    rules = (
        FieldsRule(
            "metadataSchema",
            "PostgreSQL reserves names that start with pg_; choose another",
            "!has(self.metadataSchema) || !self.metadataSchema.startsWith('pg_')",
            lambda self: not self.metadata_schema.startswith("pg_"),
        ),
    )
    immutable = (
        Immutable(
            "metadataSchema",
            "metadataSchema holds the target's position and cannot be changed; restore it, or add a new target",
            default="grdl",
        ),
    )


class Copy(Spec):
    parallelism: int = Field(default=2, ge=1, le=8)
    """How many ranges are read at once."""
    max_bytes_per_second: Size | None = None
    """The most that ranges read from the source, for all targets together; no limit if omitted."""

    @property
    def bytes_per_second(self) -> int | None:
        return _bytes_of(self.max_bytes_per_second) if self.max_bytes_per_second else None


class Audit(Spec):
    every: Duration = "24h"
    """Each row is compared at least this often, load permitting. 0s turns the audit off."""
    repair: bool = False
    """Mend the rows that it finds to differ."""

    @property
    def every_seconds(self) -> int:
        units = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}
        return sum(int(count) * units[unit] for count, unit in re.findall(r"(\d+)(\D)", self.every))


class GraphSpec(Spec):
    source: Source
    """Where the changes come from."""
    queue: Queue
    """The Kafka cluster that carries them."""
    targets: list[Target] = Field(
        min_length=1,
        max_length=64,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    )
    """Where they go, with one applier for each."""
    copying: Copy = Field(default_factory=Copy, alias="copy")
    """How fast tables are read for copies and comparisons. An edit takes effect in a running copy."""
    audit: Audit = Field(default_factory=Audit)
    """The comparison of every row that each applier keeps up in the background."""
    resync_policy: Literal["Automatic", "Manual"] = "Automatic"
    """Whether a gap is healed by a resync, or aborts until a person runs one."""
    deletion_policy: Literal["Delete", "Retain"] = "Delete"
    """Whether deleting the graph drops the slot and the publications that it created."""
    suspend: bool | None = None
    """Pause capture and every applier."""
    pods: Pods | None = None
    """Settings of every pod."""
