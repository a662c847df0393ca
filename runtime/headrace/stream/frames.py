"""The record format of the change topic.

A record is `HRF`, a version byte, a CRC-32 of the rest, the header's length, the header as JSON, and the body. The
body is a MessagePack list of messages, compressed with Zstandard. A body past the broker's limit is cut over several
records.

The stream is a series of *units*: source transactions, catalogs and copies. A frame holds either whole transactions,
or all or part of one other unit.

A frame counts only if it landed at the offset that its writer expected. So the first frame of a new capture displaces
all that an old one sends afterwards, and a repeated record is void, with no state in the reader.

A reader steps over messages that it does not know. A unit that must not be stepped over therefore goes in a frame of a
later version, at which an older reader stops. Every other frame stays at version 1.
"""

import struct
import zlib
from typing import NamedTuple

import msgpack
import zstandard
from pydantic import Field, ValidationError

from headrace.policy.continuity import Commit
from headrace.spec.base import Model
from headrace.spec.report import SourceIdentity

VERSION = 2
"""The latest that this release reads."""
_LAST_POSSIBLE_VERSION = 31
"""Past this the byte is printable, and the record is somebody's text."""
_LEAST_MESSAGE_BYTES = 56
_MAGIC = b"HRF"
_PREFIX = struct.Struct(">3sBII")


class DamagedFrame(Exception):
    """The text completes the sentence "The record ..."."""


class NewerFrame(Exception):
    """A later release wrote it."""


class Checkpoint(Model):
    """Where the stream stands after a frame: all that a new capture needs in order to go on."""

    source: SourceIdentity
    timeline: int
    server_started: float
    lsn: int
    """Every transaction that committed before this has been sent whole."""
    last_commit: Commit
    skips: dict[str, int] = Field(default_factory=dict)
    horizon: int = 0
    """Every transaction id below this had ended when the source's catalog was last seen to be as it has been sent."""


class Header(Model):
    offset: int
    graph: str
    writer: int
    """When the writing process started, in nanoseconds."""
    follows: int
    """The checkpoint's LSN before this frame."""
    checkpoint: Checkpoint
    begins: bool = True
    """It starts a unit, so a unit that was left open is void."""
    ends: bool = True
    opens: bool = False
    """It is the first of a capture session."""
    gap: str | None = None
    """Why changes are missing before this frame, where capture knows it."""
    part: int = 0
    parts: int = 1


class Frame(NamedTuple):
    header: Header
    """That of the last record, with `offset`, `begins`, `opens` and `gap` from the first."""
    messages: list[bytes]
    size: int

    @property
    def next_offset(self) -> int:
        return self.header.offset + self.header.parts

    def is_followed_by(self, other: "Frame") -> bool:
        return (other.header.offset, other.header.writer) == (self.next_offset, self.header.writer)


_compressor = zstandard.ZstdCompressor(level=1)


def pack_body(messages: list[bytes]) -> bytes:
    return _compressor.compress(msgpack.packb(messages))


def unpack_body(body: bytes) -> tuple[list[bytes], int]:
    try:
        packed = zstandard.decompress(body)
        messages = msgpack.unpackb(packed)
    except (zstandard.ZstdError, ValueError) as error:
        raise DamagedFrame("has a body that cannot be unpacked") from error
    if type(messages) is not list or not set(map(type, messages)) <= {bytes} or not all(messages):
        raise DamagedFrame("has a body that is not a list of messages")
    # Tiny messages weigh more in memory than on the wire, and batches are bounded by this size.
    return messages, max(len(packed), _LEAST_MESSAGE_BYTES * len(messages))


def encode_record(header: Header, body: bytes, version: int = 1) -> bytes:
    head = header.model_dump_json(exclude_defaults=True).encode()
    return _PREFIX.pack(_MAGIC, version, zlib.crc32(body, zlib.crc32(head)), len(head)) + head + body


def decode_record(record: bytes) -> tuple[Header, bytes]:
    if len(record) < _PREFIX.size or not record.startswith(_MAGIC):
        raise DamagedFrame("was not written by Headrace")
    _, version, checksum, length = _PREFIX.unpack_from(record)
    if not 1 <= version <= _LAST_POSSIBLE_VERSION:
        raise DamagedFrame("was not written by Headrace")
    if version > VERSION:
        raise NewerFrame
    rest = record[_PREFIX.size :]
    if zlib.crc32(rest) != checksum:
        raise DamagedFrame("is damaged: its checksum does not match")
    try:
        return Header.model_validate_json(rest[:length]), rest[length:]
    except ValidationError as error:
        raise DamagedFrame("has a header that cannot be read") from error
