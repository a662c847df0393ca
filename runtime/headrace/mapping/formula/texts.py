"""Text and bytes. Whatever can grow a value checks the size, and nothing here is worse than linear."""

import base64
import hashlib
import re
import uuid
from collections.abc import Callable
from typing import NoReturn

from headrace.mapping.errors import Fault

MAX_LENGTH = 16 * 1024 * 1024
MAX_FILL = 10_000
_BOOLEANS = {
    **dict.fromkeys(("t", "true", "y", "yes", "on", "1"), True),
    **dict.fromkeys(("f", "false", "n", "no", "off", "0"), False),
}


def too_long(limit: int = MAX_LENGTH) -> NoReturn:
    raise Fault("54000", f"the text would be longer than the limit of {limit} characters")


def join(left: str, right: str) -> str:
    return left + right if len(left) + len(right) <= MAX_LENGTH else too_long()


def concat_ws(separator: str | None, *parts: str | None) -> str | None:
    if separator is None:
        return None
    present = [part for part in parts if part is not None]
    if sum(map(len, present)) + len(separator) * (len(present) - 1) > MAX_LENGTH:
        too_long()
    return separator.join(present)


def replace(text: str, old: str, new: str) -> str:
    if not old:
        return text
    if len(new) > len(old) and len(text) + text.count(old) * (len(new) - len(old)) > max(MAX_LENGTH, len(text)):
        too_long()
    return text.replace(old, new)


def repeat(text: str, times: int) -> str:
    if not text or times <= 0:
        return ""
    return text * times if len(text) * times <= MAX_FILL else too_long(MAX_FILL)


def lpad(text: str, length: int, fill: str = " ") -> str:
    return _padding(text, length, fill) + text[: max(length, 0)]


def rpad(text: str, length: int, fill: str = " ") -> str:
    return text[: max(length, 0)] + _padding(text, length, fill)


def _padding(text: str, length: int, fill: str) -> str:
    if length > MAX_FILL:
        too_long(MAX_FILL)
    missing = length - len(text)
    return (fill * (missing // len(fill) + 1))[:missing] if fill and missing > 0 else ""


def trim(strip: Callable[[str, str], str], text: str, characters: str = " ") -> str:
    # Stripping takes the product of the two lengths.
    return strip(text, characters) if len(characters) <= 256 else too_long(256)


def substr(text: str, start: int, count: int | None = None) -> str:
    if count is None:
        return text[max(start - 1, 0) :]
    if count < 0:
        raise Fault("22011", "a substring cannot have a negative length")
    return text[max(start - 1, 0) : max(start - 1 + count, 0)]


def right(text: str, count: int) -> str:
    return text[-count:] if count else ""


def split_part(text: str, separator: str, position: int) -> str:
    if not position:
        raise Fault("22023", "split_part counts from 1, or back from -1")
    total = text.count(separator) + 1 if separator else 1
    index = position - 1 if position > 0 else total + position
    if not 0 <= index < total:
        return ""
    return text.split(separator, index + 1)[index] if separator else text


def translate(text: str, old: str, new: str) -> str:
    if len(old) > MAX_FILL:
        too_long(MAX_FILL)
    # Built backwards, so that the first mention of a character wins.
    return text.translate({ord(old[index]): new[index : index + 1] for index in reversed(range(len(old)))})


def digest(algorithm: str, data: bytes) -> str:
    return hashlib.new(algorithm, data, usedforsecurity=False).hexdigest()


def to_hex(data: bytes) -> str:
    return data.hex() if 2 * len(data) <= MAX_LENGTH else too_long()


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode() if 4 * len(data) <= 3 * MAX_LENGTH else too_long()


def read_bytea(text: bytes) -> bytes:
    return bytes.fromhex(text[2:].decode())


def bytea_from_text(text: str) -> bytes:
    return bytes.fromhex(text[2:]) if text.startswith("\\x") else text.encode()


def bytea_to_text(data: bytes) -> str:
    return "\\x" + to_hex(data)


def boolean_from_text(text: str) -> bool:
    result = _BOOLEANS.get(text.strip().lower())
    if result is None:
        raise Fault("22P02", "the text is not a boolean")
    return result


def uuid_from_text(text: str) -> str:
    if not re.fullmatch(r"(\{)?(?:[0-9a-fA-F]{4}-?){7}[0-9a-fA-F]{4}(?(1)\})", text):
        raise Fault("22P02", "the text is not a UUID")
    return str(uuid.UUID(text))
