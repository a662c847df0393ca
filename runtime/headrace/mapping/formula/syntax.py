"""From text to tree. Python's parser reads the text, and only the forms listed here get past it."""

import ast
import difflib
import re
import warnings
from decimal import Decimal, DecimalException

from headrace.mapping.errors import InvalidFormula
from headrace.mapping.formula.decimals import EXACT
from headrace.mapping.formula.functions import ARITIES
from headrace.mapping.formula.tree import Call, Constant, Input, Node
from headrace.mapping.names import COLUMN_NAME, column_name

MAX_CHARACTERS = 4096
MAX_DEPTH = 40
MAX_TERMS = 2000

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(
    rf"""(?:{_STRING})(?P<adjacent>\s*['"])?|(?<![\w.])row\s*\.\s*(?P<column>{COLUMN_NAME})|(?P<gap>[\r\n])|(?P<hash>\#)""",
    re.DOTALL,
)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_WORDS = {"null": None, "none": None, "true": True, "false": False}
_SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.UAdd: "+",
    ast.USub: "-",
    ast.Not: "not",
    ast.And: "and",
    ast.Or: "or",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_TOO_DEEP = f"the formula is nested more than {MAX_DEPTH} deep; simplify it, for example with concat() or in"


def parse(text: str, value_column: str | None) -> Node:
    """`value` becomes a reading of value_column."""
    if len(text) > MAX_CHARACTERS:
        raise InvalidFormula(f"the formula is longer than {MAX_CHARACTERS} characters; shorten it")
    source = _TOKEN.sub(_respell, _storable(text)).strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            expression = ast.parse(source, mode="eval").body
    except SyntaxError as error:
        raise InvalidFormula(
            f"the formula is not an expression ({error.msg}); write it as in Python: "
            "== and != compare, + joins text, and a conditional is `a if condition else b`"
        ) from None
    except (RecursionError, MemoryError):
        raise InvalidFormula(_TOO_DEEP) from None
    return _Reader(source, value_column).read(expression, 0)


def _respell(token: re.Match[str]) -> str:
    if token["adjacent"]:
        # Python would join them in silence, and turn SQL's 'it''s' into its.
        raise InvalidFormula("two quoted texts touch; join them with +, or write a quote inside one as \\'")
    if token["hash"]:
        raise InvalidFormula("a formula cannot hold a comment; remove the #")
    if token["column"]:
        # As a subscript, a column may be named like a keyword, and escapes Python's Unicode normalization.
        return f"row[{column_name(token['column'])!r}]"
    return " " if token["gap"] else token[0]


def _storable(text: str) -> str:
    if _UNSTORABLE.search(text):
        raise InvalidFormula("PostgreSQL cannot store NUL or a lone surrogate in text; remove it")
    return text


class _Reader:
    def __init__(self, source: str, value_column: str | None) -> None:
        self._source = source.encode()
        self._value_column = value_column
        self._terms = 0

    def read(self, node: ast.expr, depth: int) -> Node:
        self._terms += 1
        if depth > MAX_DEPTH:
            raise InvalidFormula(_TOO_DEEP)
        if self._terms > MAX_TERMS:
            raise InvalidFormula(f"the formula has more than {MAX_TERMS} terms; simplify it")
        match node:
            case ast.Constant(value=str(text)):
                return Constant(_storable(text))
            case ast.Constant(value=float()):
                return Constant(self._decimal(node))
            case ast.Constant(value=int(whole)) if whole >= 2**63:
                return Constant(Decimal(whole))
            case ast.Constant(value=int() | None as value):
                return Constant(value)
            case ast.Name(id=name):
                return self._name(name)
            case ast.Subscript(value=ast.Name(id="row"), slice=ast.Constant(value=str(column))):
                return Input(_storable(column))
            case ast.BinOp() if type(node.op) in _SYMBOLS:
                return self._call(_SYMBOLS[type(node.op)], [node.left, node.right], depth)
            case ast.UnaryOp() if type(node.op) in _SYMBOLS:
                return self._call(_SYMBOLS[type(node.op)], [node.operand], depth)
            case ast.BoolOp():
                return self._call(_SYMBOLS[type(node.op)], node.values, depth)
            case ast.IfExp():
                return self._call("if", [node.test, node.body, node.orelse], depth)
            case ast.Compare():
                pairs = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
                links = tuple(self._comparison(*pair, depth + (len(node.ops) > 1)) for pair in pairs)
                return links[0] if len(links) == 1 else Call("and", links)
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self._call(_function(name.lower(), len(node.args)), node.args, depth)
        raise InvalidFormula(
            f"`{self._text(node)[:60]}` is not allowed; use value, row.<column>, literals, operators and "
            "functions with plain arguments, such as upper(value)"
        )

    def _call(self, name: str, arguments: list[ast.expr], depth: int) -> Call:
        return Call(name, tuple(self.read(argument, depth + 1) for argument in arguments))

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr, depth: int) -> Node:
        match operator, right:
            case ast.IsNot(), _:
                return Call("not", (self._comparison(left, ast.Is(), right, depth + 1),))
            case ast.NotIn(), _:
                return Call("not", (self._comparison(left, ast.In(), right, depth + 1),))
            case ast.In(), ast.Tuple(elts=[_, *_] as choices) | ast.List(elts=[_, *_] as choices):
                return Call("or", tuple(self._call("==", [left, choice], depth + 1) for choice in choices))
            case ast.In(), ast.Constant():
                # Most likely ('a') was meant as a list of one, and a search for a substring would mislead.
                raise InvalidFormula("`in` needs a list, such as ['a']; to search a literal, use contains()")
            case ast.In(), _:
                return self._call("contains", [right, left], depth)
            case ast.Is(), _:
                return self._identity(self.read(left, depth + 2), self.read(right, depth + 2))
        comparison = self._call(_SYMBOLS[type(operator)], [left, right], depth)
        if Constant(None) in comparison.arguments:
            raise InvalidFormula("a comparison with NULL is always NULL; write `is null` or `is not null`")
        return comparison

    def _identity(self, subject: Node, wanted: Node) -> Node:
        match wanted:
            case Constant(None):
                return Call("is null", (subject,))
            case Constant(bool()):
                return Call("coalesce", (Call("==", (subject, wanted)), Constant(False)))
        raise InvalidFormula("`is` goes with null, true or false; compare other values with ==")

    def _name(self, name: str) -> Node:
        if name.lower() in _WORDS:
            return Constant(_WORDS[name.lower()])
        if name != "value":
            raise InvalidFormula(f"{name} is not known; read a column as row.<column>, and put text in quotes")
        if self._value_column is None:
            raise InvalidFormula("a computed column has no value; set name, or read row.<column>")
        return Input(self._value_column)

    def _decimal(self, node: ast.expr) -> Decimal:
        try:
            return EXACT.create_decimal(self._text(node).replace("_", ""))
        except DecimalException:
            raise InvalidFormula("a number is outside the range of numeric; use a smaller exponent") from None

    def _text(self, node: ast.expr) -> str:
        return self._source.splitlines()[node.lineno - 1][node.col_offset : node.end_col_offset].decode(errors="ignore")


def _function(name: str, count: int) -> str:
    if name not in ARITIES:
        near = difflib.get_close_matches(name, ARITIES, n=1)
        cure = f"did you mean {near[0]}()?" if near else f"use one of {', '.join(sorted(ARITIES))}"
        raise InvalidFormula(f"there is no function {name}(); {cure}")
    fewest, most = ARITIES[name]
    if not fewest <= count <= most:
        wanted = str(most) if fewest == most else f"{fewest} to {most}"
        raise InvalidFormula(f"{name}() takes {wanted} argument{'s' * (most > 1)}, not {count}")
    return name
