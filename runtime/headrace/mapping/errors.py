"""What can go wrong with a mapping. No message holds a row value."""


class MappingMismatch(Exception):
    """The mapping does not fit the table's shape, or cannot be used at all."""


class FormulaFailed(Exception):
    """A formula gave no value for one row."""

    def __init__(self, column: str, sql_state: str, reason: str) -> None:
        super().__init__(column, sql_state, reason)
        self.column = column
        self.sql_state = sql_state
        self.reason = reason

    def __str__(self) -> str:
        return f"the formula for column {self.column} failed: {self.reason}"


class InvalidFormula(ValueError):
    """The text is not a formula, whatever the table."""


class Fault(Exception):
    """Raised inside a formula, where the column is not known yet; it leaves as FormulaFailed."""

    def __init__(self, sql_state: str, reason: str) -> None:
        super().__init__(reason)
        self.sql_state = sql_state
        self.reason = reason
