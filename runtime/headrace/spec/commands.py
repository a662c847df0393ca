"""What the command line asks of a module.

A command is `POST /<name>` with its request as JSON, on the module's loopback port. The answer is 200 with one JSON
value a line; a line `{"error": ...}` ends it with a refusal or failure, and blank lines keep a slow answer alive.
"""

from typing import Any, Literal

from pydantic import Field

from headrace.spec.base import Model

COMMAND_PORT = 8471
METRICS_PORT = 8470


class Done(Model):
    message: str


class Finding(Model):
    """One line of the answer to `check`, from either module."""

    severity: Literal["error", "warning"]
    reason: str
    message: str
    cure: str = ""
    """SQL, where SQL can cure it."""

    @property
    def sentence(self) -> str:
        if "\n" in self.cure:
            return f"{self.message} `headrace check --sql` prints the SQL."
        return f"{self.message} Run: {self.cure}" if self.cure else self.message


class Tables(Model):
    """The request of `resync`, to either module, which answers Done. Empty means every table."""

    tables: list[str] = Field(default_factory=list)


class ConflictFilter(Model):
    """Picks records for `conflicts-list`, `conflicts-repair` and `conflicts-discard`."""

    ids: list[str] = Field(default_factory=list)
    """Each is <gradely_id>:<change_vector_seq>."""
    tables: list[str] = Field(default_factory=list)
    """Target tables."""
    error_codes: list[Literal["P", "F", "C", "T", "D"]] = Field(default_factory=list)
    opcodes: list[Literal["I", "U", "D", "T"]] = Field(default_factory=list)
    since: str | None = None
    """An ISO 8601 time."""


class ConflictPage(ConflictFilter):
    """The request of `conflicts-list`, to an applier, which answers with Conflicts in the order of their ids."""

    state: Literal["open", "resolved", "all"] = "open"
    after: str | None = None
    limit: int = Field(default=50, ge=1, le=10_000)


class Conflict(Model):
    id: str
    table: str
    opcode: str
    error_code: str
    action: str
    message: str | None
    created_at: str
    vector: dict[str, Any]
    """The record's vector_data: table (as in the stream), key (column names), old and new (column to text)."""
    resolution: str | None = None
    """applied, repaired, resynced, verified or discarded."""
    resolved_at: str | None = None


class Resolve(ConflictFilter):
    """The request of `conflicts-repair` and `conflicts-discard`, to an applier, which answers Resolved by table."""

    dry_run: bool = False


class Resolved(Model):
    table: str
    records: int
    still_open: int = 0
    """Records that remain, because the repair failed again or was refused."""
    message: str = ""


class DisplacedFilter(Model):
    """The request of `displaced-list`, which an applier answers with Displaced, and of `displaced-purge`."""

    tables: list[str] = Field(default_factory=list)
    """Target tables."""
    before: str | None = None
    """An ISO 8601 time."""
    limit: int = Field(default=50, ge=1, le=10_000)
    """For a list, which starts with the latest."""
    dry_run: bool = False


class Displaced(Model):
    table: str
    reason: str
    """removed or replaced."""
    displaced_at: str
    row: dict[str, str | None]


class Purged(Model):
    table: str
    rows: int


class Verify(Tables):
    """The request of `verify`, to an applier, which answers Verified by table."""

    repair: bool = False


class Difference(Model):
    kind: Literal["missing", "different", "extra"]
    key: dict[str, str | None]
    explained: bool
    """Whether an open conflict record names this row."""


class Verified(Model):
    table: str
    rows: int
    differences: int
    unexplained: int
    sample: list[Difference] = Field(default_factory=list)
    """The first thousand differences."""
    repaired: bool = False
    message: str = ""
    """Why the table could not be compared, or is not proved equal, if so."""
    unchecked: list[str] = Field(default_factory=list)
    """A sentence on each thing that the comparison did not cover."""


def problem(reason: str, message: str, cure: str = "") -> Finding:
    return Finding(severity="error", reason=reason, message=message, cure=cure)


def warning(reason: str, message: str, cure: str = "") -> Finding:
    return Finding(severity="warning", reason=reason, message=message, cure=cure)
