"""What can be told about mappings without a database, for admission."""

from collections.abc import Iterator

from headrace.mapping.formula.syntax import parse
from headrace.mapping.formula.tree import needs_key
from headrace.mapping.names import column_name
from headrace.spec.mappings import ColumnMapping, TableMapping
from headrace.spec.tables import TablePattern, spell

Problem = tuple[str, str]


def mapping_problems(mappings: list[TableMapping]) -> list[Problem]:
    """Each problem's field path, relative to the list, and a message with the cure."""
    problems = []
    seen: set[TablePattern] = set()
    for index, mapping in enumerate(mappings):
        found = [*_table_problems(mapping, seen), *_columns_problems(mapping)]
        problems += [(f"[{index}].{path}", message) for path, message in found]
    return problems


def _table_problems(mapping: TableMapping, seen: set[TablePattern]) -> Iterator[Problem]:
    patterns = {}
    for field, text in (("table", mapping.table), ("to", mapping.to)):
        try:
            if text is not None:
                patterns[field] = _table_or_schema(text)
        except ValueError as error:
            yield field, str(error)
    table, to = patterns.get("table"), patterns.get("to")
    if table is None:
        return
    if table in seen:
        yield "table", f"{mapping.table} has a mapping already; merge the two"
    seen.add(table)
    if to and table.exact and not to.exact:
        yield "to", "one table cannot go to a pattern; name the table, as in sales.orders"
    if to and to.exact and not table.exact:
        yield "to", "a whole schema cannot go to one table; write schema.*, or map each table by name"


def _table_or_schema(text: str) -> TablePattern:
    pattern = TablePattern.parse(text)
    if not pattern.exact and (len(pattern.schema) > 1 or pattern.name != ("", "")):
        raise ValueError(f"{text!r} is neither one table nor a whole schema; write schema.table or schema.*")
    return pattern


def _columns_problems(mapping: TableMapping) -> Iterator[Problem]:
    inputs: set[str] = set()
    outputs: set[str] = set()
    for index, column in enumerate(mapping.columns):
        for field, message in _column_problems(column, inputs, outputs):
            yield f"columns[{index}]{field}", message
    if mapping.unlisted_columns == "Drop" and all(column.drop for column in mapping.columns):
        yield "unlistedColumns", "Drop leaves no column; list the columns to keep"


def _column_problems(column: ColumnMapping, inputs: set[str], outputs: set[str]) -> Iterator[Problem]:
    yield from _contradictions(column)
    names = {}
    for field, text in ((".name", column.name), (".to", column.to)):
        try:
            if text is not None:
                names[field] = column_name(text)
        except ValueError as error:
            yield field, str(error)
    if name := names.get(".name"):
        if name in inputs:
            yield ".name", f"{spell(name)} is listed twice; for a copy, omit name and use a formula that reads it"
            return
        inputs.add(name)
    field = ".name" if column.to is None else ".to"
    if not column.drop and (output := names.get(field)):
        if output in outputs:
            yield field, f"two columns are written to {spell(output)}; rename or drop one"
        outputs.add(output)
    yield from _formula_problems(column)


def _contradictions(column: ColumnMapping) -> Iterator[Problem]:
    if column.drop:
        if column.name is None:
            yield ".name", "drop needs the name of the column to leave out"
        if column.to is not None or column.formula is not None:
            yield ".drop", "a dropped column has no output; remove drop, or remove to and formula"
    elif column.name is None and (column.to is None or column.formula is None):
        yield "", "set name to map a column, or both to and formula to add one"


def _formula_problems(column: ColumnMapping) -> Iterator[Problem]:
    try:
        keyed = column.formula is not None and needs_key(parse(column.formula, column.name))
    except ValueError as error:
        yield ".formula", str(error)
        return
    if keyed and column.hmac_key_secret_ref is None:
        yield ".hmacKeySecretRef", "hmac() needs a key; set hmacKeySecretRef to the Secret that holds it"
    if column.hmac_key_secret_ref is not None and not keyed:
        yield ".hmacKeySecretRef", "the key is not used; call hmac() in the formula, or remove hmacKeySecretRef"
