"""What version 1 wrote stays readable, so format_1/ is never edited. What it did not write is never taken for it."""

import random
from pathlib import Path

import msgpack
import pytest
import zstandard

from headrace.applier.ledger import Position
from headrace.spec.report import ModuleState
from headrace.stream import pgoutput
from headrace.stream.frames import DamagedFrame, decode_record, unpack_body

FIXTURES = Path(__file__).parent / "format_1"
RECORD = bytes.fromhex((FIXTURES / "frame.hex").read_text())


def test_a_frame_a_state_object_and_a_position_of_version_1_are_read():
    header, body = decode_record(RECORD)
    begin, insert, commit = unpack_body(body)[0]
    position = Position.model_validate_json((FIXTURES / "position.json").read_text())
    state = ModuleState.model_validate_json((FIXTURES / "state.json").read_text())
    assert (header.offset, header.follows, header.begins, header.ends, position.offset) == (5, 4000, True, True, 6)
    assert pgoutput.decode_change(insert) == (None, [b"1", b"a"])
    assert pgoutput.decode_begin(begin) == header.checkpoint.last_commit == position.last_commit
    assert pgoutput.commit_end_lsn(commit) == header.checkpoint.lsn == position.lsn
    assert state.capture.source == header.checkpoint.source
    assert state.capture.owns_slot and state.abort.error.reason == "SlotMissing"


def test_a_record_that_is_altered_cut_short_or_foreign_is_refused():
    draw = random.Random(1)
    for at, byte in enumerate(RECORD):
        altered = RECORD[:at] + bytes([byte ^ draw.randint(1, 255)]) + RECORD[at + 1 :]
        for record in (altered, RECORD[:at], draw.randbytes(at), RECORD[:4] + draw.randbytes(at)):
            with pytest.raises(DamagedFrame):
                unpack_body(decode_record(record)[1])


@pytest.mark.parametrize("content", [7, {"a": 1}, ["text"], [b""], [[b"B"]]])
def test_a_body_that_is_not_a_list_of_messages_is_refused(content):
    with pytest.raises(DamagedFrame, match="not a list of messages"):
        unpack_body(zstandard.compress(msgpack.packb(content)))
