"""Whether a value survives a column whose type reads it with no error and yet keeps less of it.

numeric(8,2) takes 1.2345, date takes a timestamp, and varchar(3) drops the spaces past its end, all in silence.
"""

from collections.abc import Callable

from psycopg import sql

from headrace.applier.target.tables import TargetColumn
from headrace.module.postgres.compose import Sql, compose
from headrace.module.postgres.types import FIRST_USER_OID, Type
from headrace.rows import FORMULA_TYPE, Column

Survives = Callable[[Sql], Sql]
"""From a value's text to a condition that is false if some of it would be lost."""

_ALWAYS_WIDER = {
    "float4": "numeric",
    "float8": "numeric",
    "money": "numeric",
    "date": "timestamptz",
    "timestamp": "timestamptz",
    "time": "timetz",
    "daterange": "tstzrange",
    "tsrange": "tstzrange",
    "name": "text",
    "char": "text",
}
_WIDER_WITHOUT_MODIFIER = ("numeric", "timestamptz", "timetz", "interval", "varchar")
_PADDED, _TIMESTAMPS = (1014, 1042), (1114, 1115, 1184, 1185)
_LENGTH_HEADER = 4
_WITHOUT_TRAILING_ZEROS = r"pg_catalog.regexp_replace({}, '\.0+\M|(\.\d*[1-9])0+\M', '\1', 'g')"


def survival_test(column: TargetColumn, sent: Column, sent_form: str | None) -> Survives | None:
    """None if every value survives. A formula's result is assigned as in SQL, which is the way to round on purpose."""
    base = column.type.base
    is_same = sent.type_oid < FIRST_USER_OID and sent.type_oid == base.oid and base.modifier in (-1, sent.type_modifier)
    if is_same or sent.type_oid == FORMULA_TYPE or sent_form == base.form or not any(map(_wider, base.walk())):
        return None
    element = base.parts[0].base if base.kind == "a" else base
    if not _wider(element):
        # The fields of a composite cannot be taken one by one, so its text has to come back as it went in.
        same = f"{_WITHOUT_TRAILING_ZEROS} = {_WITHOUT_TRAILING_ZEROS}"
        return lambda text: compose(same, compose("({})::text", column.cast(text)), text)
    if element.short_name == "varchar" and sent.type_oid in _PADDED:
        return None
    if base.kind != "a":
        return lambda text: _survives(element, column.element_name, sent, text)
    each = _survives(element, column.element_name, sent, sql.SQL("element.text"))
    return lambda text: compose(
        "NOT EXISTS (SELECT FROM pg_catalog.unnest({}::text[]) element(text) WHERE NOT {})", text, each
    )


def _wider(type: Type) -> str | None:
    """A type that keeps all that this one might lose."""
    if type.oid >= FIRST_USER_OID:
        return None
    if type.modifier != -1 and type.short_name in _WIDER_WITHOUT_MODIFIER:
        return type.short_name
    return _ALWAYS_WIDER.get(type.short_name)


def _survives(type: Type, spelled: str, sent: Column, text: Sql) -> Sql:
    if type.short_name == "varchar":
        # PostgreSQL refuses by itself one that is too long by more than spaces.
        return compose(
            "(length({0}) <= {1} OR length(pg_catalog.rtrim({0}, ' ')) > {1})", text, type.modifier - _LENGTH_HEADER
        )
    if type.short_name in ("time", "timetz") and sent.type_oid in _TIMESTAMPS:
        return compose("({} IS NULL)", text)
    stored = compose("{}::{}", text, sql.SQL(spelled))
    widened = compose("{}" if type.short_name == "money" else "{}::text", stored)
    template = "(CASE WHEN {0}::text = {1} THEN true ELSE {2}::{3} = {1}::{3} END)"
    return compose(template, stored, text, widened, sql.SQL(_wider(type) or ""))
