"""Names and row values come from databases and manifests, so they must never steer the terminal."""

import unicodedata

# Control, formatting (which reorders or hides text), surrogate, unassigned, and line or paragraph separators.
_UNSAFE = {"Cc", "Cf", "Cs", "Cn", "Zl", "Zp"}


def printable(text: str, keep_lines: bool = False) -> str:
    """The text with whatever a terminal would act on spelled as an escape sequence."""
    if keep_lines:
        return "\n".join(map(printable, text.split("\n")))
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNSAFE else c for c in text)
