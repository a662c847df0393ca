"""From a tree to a typed term, with SQL's rules for NULL."""

import hmac
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from typing import Any

from headrace.mapping.errors import Fault
from headrace.mapping.formula import texts
from headrace.mapping.formula.casts import CAST_NAMES, RANKS
from headrace.mapping.formula.functions import DIGESTS, FUNCTIONS
from headrace.mapping.formula.kinds import Kind
from headrace.mapping.formula.operators import OPERATORS
from headrace.mapping.formula.terms import NULL_TERM, Term, Terms
from headrace.mapping.formula.tree import Constant, Input, Node

_LITERALS = {bool: Kind.BOOLEAN, int: Kind.INTEGER, Decimal: Kind.NUMERIC, str: Kind.TEXT}


class Translator:
    """Raises Fault when the kinds do not fit."""

    def __init__(self, terms: Terms, inputs: Mapping[str, Term], key: bytes | None) -> None:
        self._terms = terms
        self._inputs = inputs
        self._key = key

    def translate(self, node: Node) -> Term:
        if isinstance(node, Input):
            return self._inputs[node.column]
        if isinstance(node, Constant):
            return NULL_TERM if node.value is None else self._terms.literal(_LITERALS[type(node.value)], node.value)
        return self._call(node.name, [self.translate(argument) for argument in node.arguments])

    def _call(self, name: str, arguments: list[Term]) -> Term:
        match name:
            case "==" | "!=" | "<" | "<=" | ">" | ">=":
                ranked = map(self._rank, self._terms.unify(name, arguments))
                return self._terms.strict(Kind.BOOLEAN, f"({{}} {name} {{}})", *ranked)
            case "and" | "or":
                return self._logic(name, arguments)
            case "if":
                return self._conditional(*arguments)
            case "is null":
                term = arguments[0]
                return Term(Kind.BOOLEAN, f"({term.is_null})" if term.raw else f"({term.or_none} is None)")
            case "coalesce":
                return self._coalesce(self._terms.unify(name, arguments))
            case "nullif":
                return self._choose(name, _nullif, arguments)
            case "greatest" | "least":
                return self._choose(name, partial(_extreme, max if name == "greatest" else min), arguments)
            case "concat":
                return self._call("concat_ws", [self._terms.literal(Kind.TEXT, ""), *arguments])
            case "concat_ws":
                parts = (self._terms.cast(argument, Kind.TEXT).or_none for argument in arguments)
                return self._terms.nullable(Kind.TEXT, self._terms.call(texts.concat_ws, *parts))
            case "hmac":
                assert self._key is not None
                return self._digest(partial(_hmac, self._key), arguments[0])
            case _ if name in DIGESTS:
                return self._digest(partial(texts.digest, name), arguments[0])
            case _ if name in CAST_NAMES:
                return self._terms.cast(arguments[0], CAST_NAMES[name])
        return self._terms.resolve(name, OPERATORS.get(name) or FUNCTIONS[name], arguments)

    def _rank(self, term: Term) -> Term:
        return self._terms.strict(term.kind, RANKS[term.kind], term) if term.kind in RANKS else term

    def _logic(self, name: str, arguments: list[Term]) -> Term:
        """One operand settles the result if it can; failing that, any NULL makes it NULL."""
        settles = name == "or"
        operands = {self._terms.variable(): _condition(name, argument) for argument in arguments}
        settled = " or ".join(f"({variable} := {code}) is {settles}" for variable, code in operands.items())
        unknown = " or ".join(f"{variable} is None" for variable in operands)
        return self._terms.nullable(Kind.BOOLEAN, f"{settles} if {settled} else None if {unknown} else {not settles}")

    def _conditional(self, test: Term, *branches: Term) -> Term:
        then, otherwise = self._terms.unify("a conditional", branches)
        return self._terms.nullable(then.kind, f"{then.or_none} if {_condition('if', test)} else {otherwise.or_none}")

    def _coalesce(self, choices: list[Term]) -> Term:
        found = self._terms.variable()
        search = " or ".join(f"({found} := {choice.or_none}) is not None" for choice in choices)
        return self._terms.nullable(choices[0].kind, f"{found} if {search} else None")

    def _choose(self, name: str, choose: Callable[..., object], arguments: list[Term]) -> Term:
        choices = self._terms.unify(name, arguments)
        rank = RANKS.get(choices[0].kind, lambda value: value)
        code = self._terms.call(partial(choose, rank), *(choice.or_none for choice in choices))
        return self._terms.nullable(choices[0].kind, code)

    def _digest(self, digest: Callable[[bytes], str], term: Term) -> Term:
        if term.kind is not Kind.BYTEA:
            term = self._terms.strict(Kind.BYTEA, "{}.encode()", self._terms.cast(term, Kind.TEXT))
        return self._terms.strict(Kind.TEXT, digest, term)


def _condition(name: str, term: Term) -> str:
    if term.kind not in (Kind.BOOLEAN, Kind.NULL):
        raise Fault("42804", f"`{name}` takes boolean, not {term.kind}; write a comparison, or use coalesce()")
    return term.or_none


def _nullif(rank: Callable[[Any], Any], value: object, other: object) -> object:
    return None if value is not None and other is not None and rank(value) == rank(other) else value


def _extreme(pick: Callable[..., object], rank: Callable[[Any], Any], *values: object) -> object:
    return pick((value for value in values if value is not None), key=rank, default=None)


def _hmac(key: bytes, data: bytes) -> str:
    return hmac.digest(key, data, "sha256").hex()
