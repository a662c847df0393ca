"""A table's mapping, fitted to the table's shape and compiled."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from headrace.mapping.errors import FormulaFailed, MappingMismatch
from headrace.mapping.formula.compiler import Formula, compile_formula, result_type
from headrace.mapping.names import spell_all
from headrace.mapping.rules import ColumnRule, TableRule
from headrace.rows import FOLLOWS_KEY, FORMULA_TYPE, NULL, UNCHANGED, Column, Relation, Row
from headrace.spec.base import fingerprint
from headrace.spec.tables import TableName

_Step = int | Formula | None
"""Where an output comes from: a position in the incoming row, a formula, or nowhere."""


class BoundMapping:
    source: Relation
    output: Relation
    changes_rows: bool
    """False when rows pass through untouched, whatever is renamed."""
    computed: frozenset[str]
    """The outputs of formulas."""
    concealed: frozenset[str]
    """The incoming columns that are dropped or rewritten, unlisted ones included."""
    map_row: Callable[[Row], Row]
    map_old: Callable[[Row], Row]
    """For an old tuple: only the identity and what follows from it are computed, and the others are NULL."""

    def __init__(self, source: Relation, destination: TableName, rule: TableRule) -> None:
        incoming = {column.name: column for column in source.columns}
        _check_present(source, rule)
        outputs = _outputs(source, rule)
        columns = tuple(_column(name, each, incoming, source.full_identity) for name, each in outputs.items())
        if not source.full_identity and not {"U", "D"} <= rule.skipped_opcodes:
            _check_identity(source, [outputs[column.name] for column in columns if column.identity])

        positions = {name: index for index, name in enumerate(incoming)}
        self._origins = {name: each.name for name, each in outputs.items() if each.name and not each.formula}
        self._steps: list[int | Formula] = [
            compile_formula(each.formula, source.columns, name, each.key)
            if each.formula
            else positions[self._origins[name]]
            for name, each in outputs.items()
        ]
        self._outputs = outputs
        self.source = source
        self.output = source._replace(table=destination, columns=columns)
        self.changes_rows = self._steps != list(range(len(incoming)))
        self.computed = frozenset(outputs.keys() - self._origins.keys())
        self.concealed = frozenset(incoming.keys() - self._origins.values())
        self.map_row = _row_builder(self._steps) if self.changes_rows else list
        self.map_old = _row_builder(list(map(_old_step, self._steps, columns)))

    def origin(self, output_name: str) -> str | None:
        """The incoming column whose values the output holds as they are."""
        return self._origins.get(output_name)

    def inputs(self, output_name: str) -> list[str]:
        """The incoming columns that the output depends on."""
        return sorted(self._outputs[output_name].inputs)

    def formula_digest(self, output_name: str) -> str:
        """Changes with the formula that computes the output. Empty if there is none."""
        rule = self._outputs[output_name]
        return fingerprint(rule.meaning) if rule.formula else ""

    def result_types(self) -> dict[str, str]:
        """PostgreSQL types for the outputs of formulas."""
        return {
            name: result_type(each.formula, self.source.columns, each.key)
            for name, each in self._outputs.items()
            if each.formula
        }

    def map_rows(self, rows: list[Row]) -> tuple[list[Row], list[tuple[FormulaFailed, Row]]]:
        """The mapped rows, and those on which a formula fails."""
        if not self.changes_rows:
            return rows, []
        mapped, failed, map_row = [], [], self.map_row
        for row in rows:
            try:
                mapped.append(map_row(row))
            except FormulaFailed as error:
                failed.append((error, row))
        return mapped, failed

    def redact(self, row: Row) -> Row:
        """The row for an error record: mapped as far as it can be, with UNCHANGED for the rest."""
        if len(row) != len(self.source.columns):
            return [UNCHANGED] * len(self._steps)
        return [row[step] if isinstance(step, int) else _attempt(step, row) for step in self._steps]


def _check_present(source: Relation, rule: TableRule) -> None:
    if absent := sorted(rule.named_columns - {column.name for column in source.columns}):
        raise MappingMismatch(
            f"the mapping of {source.table} names {spell_all(absent)}, which the table does not have; "
            "correct the mapping, or restore the column"
        )


def _outputs(source: Relation, rule: TableRule) -> dict[str, ColumnRule]:
    """Incoming columns keep their places, and computed ones follow."""
    listed = {each.name: each for each in rule.columns}
    rules = [
        listed.get(column.name) or ColumnRule(column.name, column.name if rule.keeps_unlisted else None)
        for column in source.columns
    ] + [each for each in rule.columns if each.name is None]
    if clashes := [name for name, uses in Counter(each.output for each in rules).items() if name and uses > 1]:
        raise MappingMismatch(
            f"the mapping of {source.table} writes two columns to {spell_all(clashes)}; rename or drop one"
        )
    return {each.output: each for each in rules if each.output}


def _column(name: str, rule: ColumnRule, incoming: dict[str, Column], full_identity: bool) -> Column:
    own = incoming[rule.name] if rule.name else None
    if own and not rule.formula:
        return own._replace(name=name)
    from_identity = bool(rule.inputs) and all(incoming[each].identity for each in rule.inputs)
    if from_identity and (full_identity or (own is not None and own.identity)):
        return Column(name, FORMULA_TYPE, -1, True)
    follows_key = all(incoming[each].identity or incoming[each].follows_key for each in rule.inputs)
    return Column(name, FORMULA_TYPE, FOLLOWS_KEY if follows_key else -1, False)


def _old_step(step: int | Formula, column: Column) -> _Step:
    if column.identity or (column.follows_key and isinstance(step, int)):
        return step
    # A target may not need it to find the row, so its failure is none of the change's.
    return partial(_attempt, step) if column.follows_key and callable(step) else None


def _check_identity(source: Relation, identity_rules: list[ColumnRule]) -> None:
    fed = {name for rule in identity_rules for name in rule.inputs}
    if lost := [column.name for column in source.columns if column.identity and column.name not in fed]:
        raise MappingMismatch(
            f"the mapping of {source.table} loses the key column {spell_all(lost)}, so updates and deletes could not "
            "find their rows; keep it, rewrite it from key columns alone, skip both UPDATE and DELETE, "
            "or set REPLICA IDENTITY FULL"
        )


def _row_builder(steps: Sequence[_Step]) -> Callable[[Row], Row]:
    """One list display, which is several times faster than a loop over the steps. Only numbers go into its source."""
    formulas = {f"f{index}": step for index, step in enumerate(steps) if callable(step)}
    items = (
        "NULL" if step is None else f"row[{step}]" if isinstance(step, int) else f"f{index}(row)"
        for index, step in enumerate(steps)
    )
    builder = eval(f"lambda row: [{', '.join(items)}]", {"__builtins__": {}, "NULL": NULL, **formulas})
    return cast(Callable[[Row], Row], builder)


def _attempt(formula: Formula, row: Row) -> bytes:
    try:
        return formula(row)
    except FormulaFailed:
        return UNCHANGED
