"""Typed pieces of Python source, and the conversions between them.

The source is made only of this package's templates and of generated names. Whatever a user wrote is reached through
a name in the namespace, so it never becomes code.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from headrace.mapping.errors import Fault
from headrace.mapping.formula.casts import CASTS
from headrace.mapping.formula.kinds import WIDENINGS, WRITTEN_AS_TEXT, Kind, Operation, Overload


@dataclass(frozen=True)
class Term:
    kind: Kind
    code: str
    """Gives the value, once every one of null_tests has been run and found false."""
    null_tests: tuple[str, ...] = ()
    """Kept apart from the code, so that a chain of operators tests each input once."""
    literal: object = None
    raw: str | None = None
    """For a bare column, the variable that holds its text: some uses need not parse it."""

    @property
    def is_null(self) -> str:
        return " or ".join(self.null_tests) or "False"

    @property
    def or_none(self) -> str:
        return f"(None if {self.is_null} else {self.code})" if self.null_tests else self.code


NULL_TERM = Term(Kind.NULL, "nothing", ("True",))


class Terms:
    """Builds the terms of one formula, and holds the objects that they name."""

    def __init__(self) -> None:
        self.namespace: dict[str, object] = {"__builtins__": {}, NULL_TERM.code: None}
        self._numbers = count()

    def variable(self) -> str:
        return f"t{next(self._numbers)}"

    def name(self, value: object) -> str:
        name = self.variable()
        self.namespace[name] = value
        return name

    def literal(self, kind: Kind, value: object) -> Term:
        return Term(kind, self.name(value), literal=value)

    def call(self, operation: Operation, *codes: str) -> str:
        return operation.format(*codes) if isinstance(operation, str) else f"{self.name(operation)}({', '.join(codes)})"

    def strict(self, kind: Kind, operation: Operation, *arguments: Term) -> Term:
        """NULL when any argument is."""
        tests = dict.fromkeys(test for argument in arguments for test in argument.null_tests)
        return Term(kind, self.call(operation, *(argument.code for argument in arguments)), tuple(tests))

    def nullable(self, kind: Kind, code: str) -> Term:
        """From code that gives None for NULL."""
        variable = self.variable()
        return Term(kind, variable, (f"({variable} := {code}) is None",))

    def cast(self, term: Term, kind: Kind) -> Term:
        if term.kind is kind:
            return term
        if term.kind is Kind.NULL:
            return replace(term, kind=kind)
        if term.raw and kind is Kind.TEXT and term.kind is not Kind.BOOLEAN:
            return Term(kind, f"{term.raw}.decode()", term.null_tests, raw=term.raw)
        operation = CASTS[kind].get(term.kind)
        if operation is None:
            raise Fault("42846", f"{term.kind} cannot be cast to {kind}")
        if term.literal is not None and not isinstance(operation, str):
            try:
                return Term(kind, self.name(operation(term.literal)))
            except (Fault, ArithmeticError, ValueError):
                pass  # It fails again for each row that reaches it, and only for those.
        return self.strict(kind, operation, term)

    def unify(self, what: str, terms: Sequence[Term]) -> list[Term]:
        """The terms, converted to the narrowest kind that holds them all."""
        kinds = list(dict.fromkeys(term.kind for term in terms))
        # Text goes last, so that a quoted literal beside a UUID is read as a UUID.
        for kind in sorted(kinds, key=lambda kind: kind is Kind.TEXT):
            if all(_widens(term, kind) or _spells(term, kind) for term in terms):
                return [self.cast(term, kind) for term in terms]
        raise Fault("42804", f"{what} cannot mix {' and '.join(kinds)}; add a cast, such as text() or numeric()")

    def resolve(self, name: str, signatures: Sequence[Overload], arguments: Sequence[Term]) -> Term:
        candidates = [each for each in signatures if len(each.parameters) == len(arguments)]
        for read_literals in (False, True):
            for parameters, result, operation in candidates:
                pairs = list(zip(arguments, parameters, strict=True))
                if all(_widens(*pair) or (read_literals and _spells(*pair)) for pair in pairs):
                    return self.strict(result, operation, *(self.cast(*pair) for pair in pairs))
        kinds = ", ".join(argument.kind for argument in arguments)
        raise Fault("42883", f"{name} does not take ({kinds}); add a cast, such as text() or numeric()")


def _widens(term: Term, kind: Kind) -> bool:
    return term.kind in (kind, Kind.NULL) or (term.kind, kind) in WIDENINGS


def _spells(term: Term, kind: Kind) -> bool:
    if not isinstance(term.literal, str) or kind not in WRITTEN_AS_TEXT:
        return False
    parse = CASTS[kind][Kind.TEXT]
    assert callable(parse)
    try:
        parse(term.literal)
    except (Fault, ArithmeticError):
        return False
    return True
