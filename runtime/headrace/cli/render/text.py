"""Names and row values come from databases and manifests, so they must never steer the terminal."""

import json
import unicodedata
from collections.abc import Callable

# Control, formatting (which reorders or hides text), surrogate, unassigned, and line or paragraph separators.
_UNSAFE = {"Cc", "Cf", "Cs", "Cn", "Zl", "Zp"}


def printable(text: str, keep_lines: bool = False) -> str:
    """The text with whatever a terminal would act on spelled as an escape sequence."""
    lines = text.split("\n") if keep_lines else [text]
    return "\n".join(_escape(line, ascii) for line in lines)


def printable_json(value: object, indent: int | None = None) -> str:
    lines = json.dumps(value, ensure_ascii=False, indent=indent).split("\n")
    return "\n".join(_escape(line, json.dumps) for line in lines)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _escape(text: str, quote: Callable[[str], str]) -> str:
    if text.isprintable():
        return text
    return "".join(quote(c)[1:-1] if unicodedata.category(c) in _UNSAFE else c for c in text)
