"""What can go wrong with a mapping. No message holds a row value."""

from dataclasses import dataclass


class MappingMismatch(Exception):
    """The mapping does not fit the table's shape, or cannot be used at all."""


@dataclass(eq=False)
class FormulaFailed(Exception):
    """A formula gave no value for one row."""

    column: str
    sql_state: str
    reason: str

    def __str__(self) -> str:
        return f"the formula for column {self.column} failed: {self.reason}"


class InvalidFormula(ValueError):
    """The text is not a formula, whatever the table."""


@dataclass(eq=False)
class Fault(Exception):
    """Raised inside a formula, where the column is not known yet; it leaves as FormulaFailed."""

    sql_state: str
    reason: str
