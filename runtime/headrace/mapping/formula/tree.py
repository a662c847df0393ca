"""A parsed formula. Two spellings of one formula have the same tree."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal


@dataclass(frozen=True)
class Constant:
    value: bool | int | Decimal | str | None


@dataclass(frozen=True)
class Input:
    column: str


@dataclass(frozen=True)
class Call:
    """A function or an operator."""

    name: str
    arguments: tuple["Node", ...]


Node = Constant | Input | Call


def inputs_of(formula: Node) -> frozenset[str]:
    return frozenset(node.column for node in _walk(formula) if isinstance(node, Input))


def needs_key(formula: Node) -> bool:
    return any(isinstance(node, Call) and node.name == "hmac" for node in _walk(formula))


def stored_text(node: Node | None) -> str:
    """What a mapping's stored fingerprint is made from. Any change here would resync every table that has a formula."""
    match node:
        case Constant(value):
            return f"Constant(value={value!r})"
        case Input(column):
            return f"Input(column={column!r})"
        case Call(name, arguments):
            listed = ", ".join(map(stored_text, arguments)) + "," * (len(arguments) == 1)
            return f"Call(name={name!r}, arguments=({listed}))"
    return "None"


def _walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Call):
        for argument in node.arguments:
            yield from _walk(argument)
