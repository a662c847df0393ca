"""An applier's request for a table range by range, and capture's answers.

A range is a unit of one frame: RANGE, then RANGE_ROWS with lines in COPY's text format. It is exact at its place in
the stream, and an applier that did not ask for it steps over it.

A table with no key cannot be cut into ranges. If it is large, it is read under one snapshot and sent in pieces of the
same form. The later pieces add and remove what has changed since, so together they are exact at the last one's place.

A bound is a key of the source, as a JSON list of texts. That of a key which capture's mapping hides is encrypted.
"""

import hashlib
from collections.abc import Collection, Iterable
from typing import Literal

from pydantic import Field

from headrace.rows import Relation
from headrace.spec.base import Model
from headrace.stream.messages import Keys, SkippedVector


class Span(Model):
    """The rows with keys above `after` and up to `until`. None leaves that end open."""

    after: str | None = None
    until: str | None = None
    keys: Keys | None = None
    """Picks these rows instead."""
    most_rows: int | None = None
    """For each range, where that is to be less than capture would choose."""
    needs_rows: bool = False
    """A digest will not do."""


class DigestColumns(Model):
    columns: list[str]
    generated: list[str] = Field(default_factory=list)
    """These get a digest of their own."""
    listed: list[str] = Field(default_factory=list)
    """These are sent with the digest, for a target that cannot find a range by its bounds."""


class RangeRequest(Model):
    """It is repeated for as long as ranges are wanted, so capture need keep nothing through a restart."""

    version: Literal[2] = 2
    graph: str
    id: str
    table: str
    span: Span
    """What has not been received yet."""
    digest: DigestColumns | None = None
    is_copy: bool = False
    in_pieces: bool = False
    received: int = 0
    window: int = 1
    """How many more ranges may be on their way. 0 calls the request off."""


class Range(Model):
    id: str
    number: int = 0
    """How many answers to the request came before."""
    after: str | None = None
    until: str | None = None
    relation: Relation | None = None
    """None for a notice, which has only `waiting` or `refusal`."""
    order: list[tuple[str | None, str | None]] = Field(default_factory=list)
    """For each column of the key that the bounds are of, its name in the stream and how the source sorts it."""
    rows: int = 0
    removed: int = 0
    """In a piece, how many further lines come first, each of which takes back a row of an earlier piece."""
    has_more: bool = False
    """Another piece follows."""
    skipped: list[SkippedVector] = Field(default_factory=list)
    """The rows on which a formula of capture failed."""
    rows_estimated: int = 0
    """In the whole table."""
    digest: str | None = None
    """Empty where there is none to give. That of a piece is a `sum_of` its rows."""
    generated_digest: str | None = None
    patched: list[str] = Field(default_factory=list)
    """The digests of the rows that came from the stream, which does not carry their generated columns."""
    is_copy: bool = False
    empty_partitions: list[int] = Field(default_factory=list)
    """Told with the first range of a copy."""
    seconds: float = 0
    """What it cost the source."""
    waiting: str | None = None
    refusal: str | None = None
    is_passing: bool = False
    """The refusal is for an error, so the same request may yet be answered."""
    is_too_large: bool = False
    """The refusal is of a table with no key, or of rows that were picked by their keys."""

    @property
    def is_all(self) -> bool:
        return not (self.after or self.until)


def digest_of(lines: Iterable[bytes]) -> str:
    """Of lines of COPY text, in any order."""
    return hashlib.sha256(b"\n".join([*sorted(lines), b""])).hexdigest()[:32]


def sum_of(lines: Iterable[bytes]) -> int:
    """A digest to which lines can be added, and from which they can be taken."""
    return sum([int.from_bytes(hashlib.blake2b(it, digest_size=16).digest()) for it in lines])


def without_last(lines: list[bytes], count: int) -> list[bytes]:
    """The lines without their last columns."""
    return [line.rsplit(b"\t", count)[0] for line in lines] if count else lines


def generated_digest_of(lines: list[bytes], count: int, patched: Collection[str]) -> str:
    """The last `count` columns are the generated ones."""
    if patched:
        plain = without_last(lines, count)
        lines = [line for line, it in zip(lines, plain, strict=True) if digest_of([it]) not in patched]
    return digest_of(lines)
