"""Column mappings, as users declare them."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from headrace.spec.base import Spec
from headrace.spec.connections import SecretRef
from headrace.spec.patterns import OBJECT_NAME, SECRET_KEY
from headrace.spec.rules import FieldsRule


class HmacKeyRef(SecretRef):
    name: Annotated[str, replace(OBJECT_NAME, as_cel=False)]
    """The Secret's name, in the graph's namespace."""
    key: Annotated[str, replace(SECRET_KEY, as_cel=False)] = "key"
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

    rules = (
        FieldsRule(
            "name",
            "name the incoming column, or give to and formula for a computed one",
            "has(self.name) || has(self.to) && has(self.formula)",
        ),
        FieldsRule(
            "drop",
            "a dropped column has no to or formula; remove those, or drop",
            "!(has(self.drop) && self.drop && (has(self.to) || has(self.formula)))",
        ),
    )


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
