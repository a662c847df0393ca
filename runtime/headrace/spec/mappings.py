"""Column mappings, as users declare them."""

from typing import Literal

from pydantic import Field

from headrace.spec.base import Spec
from headrace.spec.connections import SecretRef


class HmacKeyRef(SecretRef):
    key: str = "key"
    """The key that holds the HMAC key."""


class ColumnMapping(Spec):
    name: str | None = None
    """The incoming column. Omit it to add a computed column."""
    to: str | None = None
    """The outgoing column's name."""
    formula: str | None = None
    """An expression over value and row.<column> that gives the outgoing value."""
    drop: bool = False
    """Leave the column out."""
    hmac_key_secret_ref: HmacKeyRef | None = None
    """The key for the formula's hmac() function."""


class TableMapping(Spec):
    table: str
    """The incoming table, or schema.* for a whole schema."""
    to: str | None = None
    """The outgoing table, or schema.* for a whole schema."""
    skip_operations: list[Literal["INSERT", "UPDATE", "DELETE", "TRUNCATE"]] = Field(default_factory=list)
    """Operations that are not passed on."""
    unlisted_columns: Literal["Keep", "Drop"] = "Keep"
    """What becomes of the columns that are not listed."""
    columns: list[ColumnMapping] = Field(default_factory=list)
    """Columns to rename, rewrite, drop or add."""
