"""A valid mapping with its spelling taken out: names folded, formulas parsed and keys read."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from headrace.mapping.errors import MappingMismatch
from headrace.mapping.formula.syntax import parse
from headrace.mapping.formula.tree import Node, inputs_of, stored_text
from headrace.mapping.names import column_name
from headrace.spec.mappings import ColumnMapping, TableMapping
from headrace.spec.tables import TablePattern

ReadSecret = Callable[[str, str], bytes]


@dataclass(frozen=True)
class ColumnRule:
    name: str | None
    """None for a computed column."""
    output: str | None
    """None for a dropped column."""
    formula: Node | None = None
    key: bytes | None = field(default=None, repr=False)

    @classmethod
    def of(cls, spec: ColumnMapping, read_secret: ReadSecret) -> "ColumnRule":
        name = None if spec.name is None else column_name(spec.name)
        output = name if spec.to is None else column_name(spec.to)
        formula = None if spec.formula is None else parse(spec.formula, name)
        key = None
        if secret := spec.hmac_key_secret_ref:
            key = read_secret(secret.name, secret.key)
            if not key:
                raise MappingMismatch(f"the HMAC key {secret.key} in Secret {secret.name} is empty; put a key there")
        return cls(name, None if spec.drop else output, formula, key)

    @property
    def inputs(self) -> frozenset[str]:
        """The columns that the output is made from."""
        return inputs_of(self.formula) if self.formula else frozenset([self.name] if self.name else [])

    @property
    def conceals(self) -> bool:
        return self.output is None or self.formula is not None

    @cached_property
    def meaning(self) -> str:
        # Fingerprints are stored where the Secret's readers are not the only readers, so guessing must be slow.
        key = hashlib.pbkdf2_hmac("sha256", self.key, b"headrace mapping", 50_000).hex() if self.key else None
        return f"({self.name!r}, {self.output!r}, {stored_text(self.formula)}, {key!r})"


@dataclass(frozen=True)
class TableRule:
    to: TablePattern | None = None
    skipped_opcodes: frozenset[str] = frozenset()
    keeps_unlisted: bool = True
    columns: tuple[ColumnRule, ...] = ()

    @classmethod
    def of(cls, spec: TableMapping, read_secret: ReadSecret) -> "TableRule":
        return cls(
            None if spec.to is None else TablePattern.parse(spec.to),
            frozenset(operation[0] for operation in spec.skip_operations),
            spec.unlisted_columns == "Keep",
            tuple(ColumnRule.of(column, read_secret) for column in spec.columns),
        )

    @property
    def named_columns(self) -> set[str]:
        return {each.name for each in self.columns if each.name}.union(*(each.inputs for each in self.columns))

    def without(self, absent: set[str]) -> "TableRule":
        """As it is while the table lacks these columns. One that a formula over them would rewrite is dropped."""
        kept = (it if absent.isdisjoint(it.inputs) else ColumnRule(it.name, None) for it in self.columns)
        return replace(self, columns=tuple(it for it in kept if it.name not in absent and (it.name or it.output)))

    @cached_property
    def meaning(self) -> tuple[object, ...]:
        """What the rule does to rows, without the entries that only repeat the default for unlisted columns."""
        columns = [
            column.meaning
            for column in self.columns
            if column != ColumnRule(column.name, column.name if self.keeps_unlisted else None)
        ]
        return sorted(self.skipped_opcodes), self.keeps_unlisted, sorted(columns)
