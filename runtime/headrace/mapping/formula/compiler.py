"""From a tree to one Python function of a row, which parses only the columns that the formula reads."""

from collections.abc import Callable, Sequence
from decimal import DecimalException
from functools import partial
from typing import cast

from headrace.mapping.errors import Fault, FormulaFailed
from headrace.mapping.formula import dates
from headrace.mapping.formula.casts import READERS, WRITERS
from headrace.mapping.formula.kinds import BLANK_PADDED_OID, KIND_OF_OID, Kind
from headrace.mapping.formula.terms import Term, Terms
from headrace.mapping.formula.translation import Translator
from headrace.mapping.formula.tree import Node, inputs_of
from headrace.rows import NULL, UNCHANGED, Column, Row

Formula = Callable[[Row], bytes]

# The failure is raised outside the handler, so that it does not chain an exception that may quote a value.
_TEMPLATE = """
def formula(row):
    {loads}
    if {any_unchanged}:
        return {unchanged}
    try:
        return {result}
    except {faults} as error:
        failure = {describe}(error)
    raise failure
"""


def compile_formula(tree: Node, columns: Sequence[Column], output: str, key: bytes | None = None) -> Formula:
    terms = Terms()
    read = inputs_of(tree)
    used = {f"v{index}": (index, column) for index, column in enumerate(columns) if column.name in read}
    inputs = {column.name: _input(terms, variable, column) for variable, (_, column) in used.items()}
    try:
        result = _written(terms, Translator(terms, inputs, key).translate(tree))
    except Fault as fault:
        # Kinds that do not fit are a failure of each row, which a handler may skip.
        result = terms.call(partial(_fail, fault.sql_state, fault.reason))
    source = _TEMPLATE.format(
        loads="; ".join(f"{variable} = row[{index}]" for variable, (index, _) in used.items()),
        any_unchanged=" or ".join(f"{variable} == {UNCHANGED!r}" for variable in used) or "False",
        unchanged=terms.call(partial(_unchanged, output), *used),
        result=result,
        faults=terms.name((Fault, ArithmeticError, ValueError)),
        describe=terms.name(partial(_describe, output)),
    )
    exec(compile(source, "<formula>", "exec"), terms.namespace)
    return cast(Formula, terms.namespace["formula"])


def result_type(tree: Node, columns: Sequence[Column], key: bytes | None = None) -> str:
    """A PostgreSQL type for a column that is to hold the formula's results."""
    terms = Terms()
    inputs = {column.name: _input(terms, "v", column) for column in columns}
    try:
        kind = Translator(terms, inputs, key).translate(tree).kind
    except Fault:
        kind = Kind.NULL
    return {Kind.NULL: "text", Kind.INTEGER: "bigint", Kind.FLOAT: "double precision"}.get(kind, kind.value)


def _input(terms: Terms, variable: str, column: Column) -> Term:
    null_tests = (f"{variable} == {NULL!r}",)
    if column.type_oid == BLANK_PADDED_OID:
        return Term(Kind.TEXT, f"{variable}.decode().rstrip(' ')", null_tests)
    kind = KIND_OF_OID.get(column.type_oid, Kind.TEXT)
    return Term(kind, terms.call(READERS[kind], variable), null_tests, raw=variable)


def _written(terms: Terms, term: Term) -> str:
    if term.raw:
        return term.raw
    if term.kind in WRITERS:
        code = terms.call(WRITERS[term.kind], term.code)
    else:
        code = f"{terms.cast(term, Kind.TEXT).code}.encode()"
    return f"{NULL!r} if {term.is_null} else {code}"


def _unchanged(output: str, *inputs: bytes) -> bytes:
    if inputs.count(UNCHANGED) == len(inputs):
        return UNCHANGED
    raise FormulaFailed(
        output,
        "55000",
        "it reads a large value that the source did not send; set REPLICA IDENTITY FULL on the source table",
    )


def _fail(sql_state: str, reason: str) -> None:
    raise Fault(sql_state, reason)


def _describe(output: str, error: Exception) -> FormulaFailed:
    match error:
        case Fault():
            fault = error
        case ZeroDivisionError():
            fault = Fault("22012", "division by zero")
        case DecimalException():
            fault = Fault("22003", "the number is outside the range of numeric")
        case OverflowError():
            fault = dates.out_of_range()
        case UnicodeError():
            fault = Fault("22021", "the text is not valid UTF-8")
        case _:
            fault = Fault("22P02", "a value cannot be read or written as its type")
    return FormulaFailed(output, fault.sql_state, fault.reason)
