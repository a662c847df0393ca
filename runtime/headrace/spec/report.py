"""A module's state object: its report, and what must outlive its pod. It holds no row values and no credentials."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import Field

from headrace.spec.base import Model
from headrace.spec.handler import Edge, ErrorType, Subtype


class State(StrEnum):
    PENDING = "Pending"
    COPYING = "Copying"
    HEALTHY = "Healthy"
    RETRYING = "Retrying"
    RED = "Red"
    ABORTED = "Aborted"
    SUSPENDED = "Suspended"


class ErrorReport(Model):
    edge: Edge
    """The edge on which it happened."""
    reason: str
    """A stable PascalCase name for the cause."""
    message: str
    """What happened, and what to do next."""
    type: ErrorType | None = None
    """The error's type; absent for errors that never reach a handler."""
    subtype: Subtype | None = None
    """The kind of constraint."""
    sql_state: str | None = None
    """PostgreSQL's error code."""
    table: str | None = None
    """The table concerned."""
    constraint: str | None = None
    """The constraint concerned."""
    handler: str | None = None
    """The handler that took the error."""
    vector: str | None = None
    """Identifies the change that failed, if `headrace skip` can pass over it."""


class CopyProgress(Model):
    table: str
    """The table being copied."""
    tables_done: int
    """Tables finished."""
    tables_total: int
    """Tables in this copy."""
    rows_done: int
    """Rows copied, over all tables."""
    rows_estimated: int
    """The source's estimate of the rows in this copy; 0 until each of its tables has begun."""


class TableProgress(Model):
    table: str
    """The table."""
    rows_done: int
    """Its rows so far."""
    rows_estimated: int
    """The source's estimate of its rows; 0 if it has none."""
    rows_per_second: int
    """The rate since its first range."""
    seconds_left: int | None = None
    """At that rate; absent without an estimate."""
    waiting: str | None = None
    """Why its next range cannot be read yet."""


class AuditProgress(Model):
    last_ended: datetime | None = None
    """When the last full audit ended."""
    tables_done: int | None = None
    """The tables that the audit under way has passed; absent between audits."""
    tables_total: int | None = None
    """The tables that it walks."""
    current: TableProgress | None = None
    """The table that it is at."""
    left_out: list[str] | None = None
    """A sentence for each reason to leave tables out."""


class Figures(Model):
    """Numbers that change as the module works, and so are written at a slower pace than its state."""

    lag_seconds: int | None = None
    """The age of the oldest change that this module has yet to pass on; absent if that is unknown."""
    vectors_per_second: int | None = None
    """The recent rate."""
    skipped: int | None = None
    """Skipped changes that have not been repaired or discarded."""
    absent_updates: int | None = None
    """Updates of a row that the target lacked."""
    absent_deletes: int | None = None
    """Deletes of a row that the target lacked."""
    retained_wal_bytes: int | None = None
    """WAL that the slot holds on the source."""
    retention_used_percent: int | None = None
    """How near the target is to being overtaken by the topic's retention; at 100 it is."""
    copy_progress: CopyProgress | None = None
    """The copy under way."""
    copying: list[TableProgress] | None = None
    """The tables that it is at."""
    comparing: list[TableProgress] | None = None
    """The tables that are being compared for `verify`, or because they are unproved."""
    audit: AuditProgress | None = None
    """How far the audit has come; absent if it is off."""


class Report(Model):
    instance: str = ""
    """The pod or process that wrote it."""
    config_hash: str = ""
    """The fingerprint of the configuration that it runs."""
    state: State = State.PENDING
    """Never Red. Pending with an error means that a person must mend something, after which the module starts."""
    error: ErrorReport | None = None
    attempt: int = 0
    out_of_sync: list[str] = Field(default_factory=list)
    """A sentence for each way in which tables are known to differ, cut to a few dozen."""
    unproved: list[str] = Field(default_factory=list)
    """The same for tables that may differ, because something changed that the stream does not carry."""
    fired: dict[str, int] = Field(default_factory=dict)
    """How often each handler has fired in this module."""
    figures: Figures = Field(default_factory=Figures)


class Abort(Model):
    error: ErrorReport
    settings: str
    """The fingerprint of the settings whose change ends the abort."""
    behind_since: float | None = None


class SourceIdentity(Model):
    system_id: int
    database_oid: int
    lineage: str = ""
    """Changes when a person accepts a source that is not the continuation of the earlier one."""


class MappedColumns(Model):
    """A table's columns, as its mapping last treated them."""

    clear: list[str]
    concealed: list[str] = Field(default_factory=list)


class CaptureMemory(Model):
    source: SourceIdentity | None = None
    created_for: str | None = None
    """The resume token for which the slot, publications and topics were last made. Unset before the first start."""
    owns_slot: bool = False
    has_conflict_topic: bool = False
    slot_released: bool = False
    """Capture dropped the slot itself, so it need not wait for an admin to make a new one."""
    next_lineage: str | None = None
    """A person has accepted the source as it now is, and the stream has yet to start again from it."""
    concealed_columns: list[str] | None = None
    admitted_tables: list[str] = Field(default_factory=list)
    """Tables that had a column named like a concealed one when the mappings were written."""
    mapped_tables: dict[str, MappedColumns] | None = None
    skips: list[str] = Field(default_factory=list)
    bounds_key: str | None = None
    """Encrypts the bounds of ranges where a mapping hides the key. It opens nothing but those."""


class ModuleState(Model):
    version: Literal[1] = 1
    report: Report = Field(default_factory=Report)
    resume_token: str | None = None
    abort: Abort | None = None
    capture: CaptureMemory = Field(default_factory=CaptureMemory)
