"""The functions that a formula may call."""

import math
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, ROUND_HALF_UP
from functools import partial

from headrace.mapping.formula import dates, decimals, floats, intervals, texts
from headrace.mapping.formula.casts import CAST_NAMES
from headrace.mapping.formula.kinds import Operation, Overload, signature
from headrace.mapping.formula.operators import OPERATORS

MAX_ARGUMENTS = 100
DIGESTS = ("md5", "sha1", "sha224", "sha256", "sha384", "sha512")


def _optional(required: str, optional: str, result: str, operation: Operation) -> list[Overload]:
    return [signature(required, result, operation), signature(f"{required} {optional}", result, operation)]


def _to_whole(rounding: str, of_float: Callable[[float], int]) -> list[Overload]:
    return [
        signature("integer", "integer", "{}"),
        signature("numeric", "numeric", partial(decimals.rounded, rounding)),
        signature("float", "float", partial(floats.whole, of_float)),
    ]


def _to_places(rounding: str) -> list[Overload]:
    def of_float(number: float, places: int) -> object:
        return decimals.rounded(rounding, floats.to_numeric(number), places)

    return [
        signature("numeric integer", "numeric", partial(decimals.rounded, rounding)),
        signature("float integer", "numeric", of_float),
    ]


def _field(operation: Operation, *kinds: str) -> list[Overload]:
    return [signature(kind, "integer", operation) for kind in (*kinds, "timestamptz")]


FUNCTIONS: dict[str, list[Overload]] = {
    "upper": [signature("text", "text", "{}.upper()")],
    "lower": [signature("text", "text", "{}.lower()")],
    "length": [signature("text", "integer", len), signature("bytea", "integer", len)],
    "trim": _optional("text", "text", "text", partial(texts.trim, str.strip)),
    "ltrim": _optional("text", "text", "text", partial(texts.trim, str.lstrip)),
    "rtrim": _optional("text", "text", "text", partial(texts.trim, str.rstrip)),
    "lpad": _optional("text integer", "text", "text", texts.lpad),
    "rpad": _optional("text integer", "text", "text", texts.rpad),
    "substr": _optional("text integer", "integer", "text", texts.substr),
    "left": [signature("text integer", "text", "{}[:{}]")],
    "right": [signature("text integer", "text", texts.right)],
    "replace": [signature("text text text", "text", texts.replace)],
    "translate": [signature("text text text", "text", texts.translate)],
    "repeat": [signature("text integer", "text", texts.repeat)],
    "reverse": [signature("text", "text", "{}[::-1]")],
    "split_part": [signature("text text integer", "text", texts.split_part)],
    "strpos": [signature("text text", "integer", "({}.find({}) + 1)")],
    "contains": [signature("text text", "boolean", str.__contains__)],
    "starts_with": [signature("text text", "boolean", str.startswith)],
    "ends_with": [signature("text text", "boolean", str.endswith)],
    "hex": [signature("bytea", "text", texts.to_hex)],
    "base64": [signature("bytea", "text", texts.to_base64)],
    "abs": [
        signature("integer", "integer", abs),
        signature("numeric", "numeric", decimals.EXACT.abs),
        signature("float", "float", abs),
    ],
    "sign": [
        signature("numeric", "numeric", decimals.sign),
        signature("float", "float", lambda number: float((number > 0) - (number < 0))),
    ],
    "round": _to_whole(ROUND_HALF_UP, round) + _to_places(ROUND_HALF_UP),
    "trunc": _to_whole(ROUND_DOWN, math.trunc) + _to_places(ROUND_DOWN),
    "floor": _to_whole(ROUND_FLOOR, math.floor),
    "ceil": _to_whole(ROUND_CEILING, math.ceil),
    "div": OPERATORS["//"],
    "mod": OPERATORS["%"],
    "power": OPERATORS["**"],
    "sqrt": [signature("float", "float", partial(floats.checked, math.sqrt, "2201F"))],
    "ln": [signature("float", "float", partial(floats.checked, math.log, "2201E"))],
    "log10": [signature("float", "float", partial(floats.checked, math.log10, "2201E"))],
    "exp": [signature("float", "float", floats.exp)],
    "year": _field("{}.year"),
    "quarter": _field(dates.quarter),
    "month": _field("{}.month"),
    "week": _field("{}.isocalendar().week"),
    "day": _field("{}.day"),
    "isodow": _field("{}.isoweekday()"),
    "hour": _field("{}.hour", "time"),
    "minute": _field("{}.minute", "time"),
    "second": _field("{}.second", "time"),
    "epoch": [signature("timestamptz", "numeric", dates.epoch), signature("interval", "numeric", intervals.epoch)],
    "date_trunc": [signature(f"text {stamp}", stamp, dates.truncate) for stamp in ("timestamp", "timestamptz")],
    "make_date": [signature("integer integer integer", "date", dates.make_date)],
    "to_timestamp": [signature("numeric", "timestamptz", dates.from_epoch)],
    "to_char": [signature("timestamptz text", "text", dates.to_char)],
}
"""Those with fixed kinds, which give NULL when any argument is NULL."""

ARITIES: dict[str, tuple[int, int]] = {
    **{
        name: (min(len(each.parameters) for each in signatures), max(len(each.parameters) for each in signatures))
        for name, signatures in FUNCTIONS.items()
    },
    **dict.fromkeys((*CAST_NAMES, *DIGESTS, "hmac"), (1, 1)),
    **dict.fromkeys(("coalesce", "greatest", "least", "concat"), (1, MAX_ARGUMENTS)),
    "concat_ws": (2, MAX_ARGUMENTS),
    "nullif": (2, 2),
}
"""The fewest and most arguments of every function, including those that the compiler spells out itself."""
