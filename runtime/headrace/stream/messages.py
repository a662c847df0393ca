"""Headrace's own messages, which travel in frames among PostgreSQL's, and the requests on the control topic.

Release 0.1.0 sent a copy as one unit: CopyStart, then for each table a Relation, TABLE_START, any number of ROWS and
TABLE_END. The last three have the relation's id after their first byte; ROWS goes on with lines in COPY's text format.

LOST and a relation's id stand in for a change that capture could not pass on safely, so its table needs a resync.

PARTITION_WRITTEN, a table's id and a partition's precede the first change in that partition since the source last
described it. The source describes a partition again after any DDL on it, TRUNCATE included.
"""

from typing import Any, Literal

from pydantic import Field

from headrace.rows import Column, Relation
from headrace.spec.base import Model
from headrace.spec.tables import TableName

# Later protocols of pgoutput use b, c and r too, so their messages can never pass into a frame as they are.
CATALOG, COPY_START, TABLE_START, ROWS, TABLE_END, SKIPPED, LOST = b"cbtresl"
# Every further kind lies outside ASCII, where pgoutput has none.
CATALOG_CHANGE, PARTITION_WRITTEN, RANGE, RANGE_ROWS = range(0x80, 0x84)
FRAME_VERSIONS = {CATALOG_CHANGE: 2}
"""The kinds that a reader must not step over, with the version of the frames that carry them."""


NO_ROWS = 2**63 - 1
"""Stands for the oldest row of a file that has none."""


class TypeFacts(Model):
    form: str
    """Its structure and precision, spelled alike on every server."""
    marks: list[int] = Field(default_factory=list)
    """One for each enum label and composite type within. While none goes, no stored value reads differently."""


class ColumnFacts(Model):
    column: Column
    number: int = 0
    """Stays the same when the column is renamed; 0 for a formula's result."""
    version: int
    """Changes when the column is altered."""
    backfill: str | None = None
    """The value that rows older than the column show, if it was added with a constant default."""
    inputs: list[tuple[int, int]] = Field(default_factory=list)
    """For a formula's result, the number and the type of each column that it reads."""
    formula: str = ""
    """For a formula's result, a digest of the formula."""


class Partition(Model):
    file: int
    written_by: int
    """The transaction that last changed the partition's definition or file."""
    attached_by: int
    came_filled: bool
    """It may have had rows when it was attached. Worked out only for one that is new since the last catalog."""
    was_attached: bool = False
    """It came by ATTACH PARTITION, and was not created as one."""
    path: list[int] = Field(default_factory=list)
    """The transactions that attached it and each partition above it."""
    is_empty: bool = False
    oldest_row: int | None = None
    """As a table's."""


class Signature(Model):
    """All in one server's catalog that could change a table's rows, or their text, with nothing in the stream."""

    oid: int
    columns: list[ColumnFacts] = Field(default_factory=list)
    partitions: dict[int, Partition] = Field(default_factory=dict)
    types: dict[int, TypeFacts] = Field(default_factory=dict)
    """The columns' types that are not built in."""
    generated: dict[str, int] = Field(default_factory=dict)
    """A digest of each generated column's expression."""

    @property
    def by_name(self) -> dict[str, ColumnFacts]:
        return {it.column.name: it for it in self.columns}


class TableFacts(Signature):
    """A table of the source, with its columns as they leave capture."""

    destination: TableName
    by_pattern: bool = False
    insert_only: bool = False
    withheld: str | None = None
    """Why the table is selected but not published."""
    membership: str = ""
    """Changes whenever the table has been out of the publication, however briefly."""
    mapping: str = ""
    skipped_opcodes: str = ""
    file: int = 0
    full_identity: bool = False
    unsent_columns: list[str] = Field(default_factory=list)
    """Generated columns that this PostgreSQL cannot publish."""
    oldest_row: int | None = None
    """The transaction that wrote the oldest of the file's first rows. Read only from a file that may be new."""
    last_column: int = 0
    """The highest column number, dropped ones included. 0 from a capture that sends none of the fields below."""
    constraints: dict[str, int] = Field(default_factory=dict)
    """The transaction that made each constraint, by name. A column's NOT NULL goes by the name of the column."""
    concealed: list[int] = Field(default_factory=list)
    """The numbers of the columns that capture's mapping drops or rewrites."""
    publication_owner: int = 0
    exposure: int = 0
    """For a table that is published without being listed, and so leaves unseen: changes when it is moved or renamed."""
    is_locked: bool = False
    """A lock kept capture from looking at its rows, so these facts are incomplete."""

    def relation(self, source: TableName) -> Relation:
        return Relation(self.oid, source, self.full_identity, tuple(it.column for it in self.columns))


class Catalog(Model):
    tables: dict[str, TableFacts]
    """By source name."""
    read_after: int = 0
    read_before: int = 0
    """The LSNs between which it was read. The stream may not have come that far."""
    horizon: int = 0
    """Every transaction id below this had ended while the previous catalog still held."""
    next_xid: int = 0


class CatalogChange(Catalog):
    """Holds only the tables that differ from the previous catalog."""

    gone: list[str] = Field(default_factory=list)


class Keys(Model):
    columns: list[str]
    rows: list[list[str | None]]


class CatalogRequest(Model):
    """Asks for the whole catalog. Release 0.1.0 also asked for copies, by the fields from `tables` on."""

    version: Literal[1] = 1
    graph: str
    target: str
    reads: int = 1
    """The latest version of frames that this applier reads. Capture sends none later until one has asked."""
    tables: list[str] | None = Field(default_factory=list)
    after: int = 0
    errand: str | None = None
    keys: Keys | None = None
    digests: bool = False


class CopyStart(Model):
    lsn: int
    tables: dict[str, TableFacts]
    """As the copy's snapshot has them."""
    rows_estimated: int = 0
    errand: str | None = None
    """Marks a copy that served one command, which the remaining fields answered."""
    refusal: str | None = None
    digests: dict[str, Any] | None = None


class SkippedVector(Model):
    """Stands in for a change that capture skipped, so that each target lists it too."""

    table: TableName
    opcode: str
    handler: str | None
    message: str
    sql_state: str
    vector: dict[str, Any]


def encode(kind: int, message: Model) -> bytes:
    return bytes([kind]) + message.model_dump_json(exclude_defaults=True).encode()
