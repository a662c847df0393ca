"""Table names and patterns, spelled as in SQL: unquoted folds to lower case, and the schema defaults to public."""

import re
import string
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

MAX_IDENTIFIER_BYTES = 63
_PART = r'"(?:[^"\x00]|"")+"|[A-Za-z_*\x80-\U0010ffff][A-Za-z0-9_$*\x80-\U0010ffff]*'
_QUALIFIED = re.compile(rf"\s*(?:({_PART})\s*\.\s*)?({_PART})\s*")
_BARE = re.compile(r"[a-z_][a-z0-9_$]*")
_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class TableName(NamedTuple):
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{spell(self.schema)}.{spell(self.name)}"

    @classmethod
    def parse(cls, text: str) -> "TableName":
        exact = TablePattern.parse(text).exact
        if exact is None:
            raise ValueError(f"{text!r} is a pattern; name one table, such as public.orders")
        return exact


@dataclass(frozen=True)
class TablePattern:
    """Each part is the literal pieces between its stars, so a part with one piece is an exact name."""

    schema: tuple[str, ...]
    name: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "TablePattern":
        match = _QUALIFIED.fullmatch(text)
        if not match:
            raise ValueError(f'{text!r} is not a table name; write schema.table, with "double quotes" as in SQL')
        return cls(_pieces(match[1] or "public"), _pieces(match[2]))

    @property
    def exact(self) -> TableName | None:
        return TableName(self.schema[0], self.name[0]) if len(self.schema) == len(self.name) == 1 else None

    def matches(self, table: TableName) -> bool:
        return _matches(self.schema, table.schema) and _matches(self.name, table.name)


@lru_cache(maxsize=4096)
def spell(identifier: str) -> str:
    """The identifier as a user would write it in a manifest."""
    return identifier if _BARE.fullmatch(identifier) else '"' + identifier.replace('"', '""') + '"'


def _pieces(part: str) -> tuple[str, ...]:
    pieces = (part[1:-1].replace('""', '"'),) if part.startswith('"') else tuple(part.translate(_FOLD).split("*"))
    if len("".join(pieces).encode()) > MAX_IDENTIFIER_BYTES:
        raise ValueError(f"{part!r} is longer than PostgreSQL's limit of {MAX_IDENTIFIER_BYTES} bytes; shorten it")
    return pieces


def _matches(pieces: tuple[str, ...], identifier: str) -> bool:
    if len(pieces) == 1:
        return pieces[0] == identifier
    # Atomic groups take the first fit of each inner piece, which keeps a pattern of many stars linear.
    inner = "".join(f"(?>.*?{re.escape(piece)})" for piece in pieces[1:-1])
    return bool(re.fullmatch(f"{re.escape(pieces[0])}{inner}.*{re.escape(pieces[-1])}", identifier, re.DOTALL))


def quote(*identifiers: str) -> str:
    """A name for SQL that is shown to a person, quoted always so that a keyword is safe too."""
    return ".".join('"' + identifier.replace('"', '""') + '"' for identifier in identifiers)
