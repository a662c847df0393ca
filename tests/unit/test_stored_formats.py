"""What version 1 wrote stays readable, so format_1/ is never edited. What it did not write is never taken for it."""

import json
import random

import msgpack
import pytest
import zstandard

from headrace.applier.state.position import Position
from headrace.applier.state.tables import TableState
from headrace.mapping.tables import Mappings
from headrace.spec.mappings import TableMapping
from headrace.spec.report import ModuleState
from headrace.spec.tables import TableName
from headrace.stream import messages, pgoutput
from headrace.stream.frames import VERSION, DamagedFrame, NewerFrame, decode_record, unpack_body
from headrace.stream.messages import Catalog, CatalogRequest, CopyStart
from tests.support.release import FIXTURES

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


def holds_all_of(stored, read):
    if isinstance(stored, dict):
        return all(name in read and holds_all_of(value, read[name]) for name, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(read) and all(map(holds_all_of, stored, read))
    return stored == read


@pytest.mark.parametrize(
    ("file", "model", "kind"),
    [
        ("table_state.json", TableState, b""),
        ("catalog.message", Catalog, bytes([messages.CATALOG])),
        ("copy_start.message", CopyStart, bytes([messages.COPY_START])),
        ("copy_request.json", CatalogRequest, b""),
    ],
)
def test_table_states_catalogs_and_copies_of_version_1_are_read_whole(file, model, kind):
    text = (FIXTURES / file).read_bytes().removeprefix(kind)
    assert holds_all_of(json.loads(text), model.model_validate_json(text).model_dump(mode="json"))


def test_an_applier_of_version_1_is_taken_to_read_no_later_frame():
    assert CatalogRequest.model_validate_json((FIXTURES / "copy_request.json").read_text()).reads == 1


@pytest.mark.parametrize("stored", json.loads((FIXTURES / "fingerprints.json").read_text()))
def test_a_mapping_keeps_its_fingerprint(stored):
    mappings = Mappings([TableMapping.model_validate(stored["mapping"])], lambda name, key: b"secret")
    assert mappings.fingerprint(TableName("public", "t")) == stored["fingerprint"]


def test_a_frame_of_a_later_version_is_told_from_a_bad_one():
    with pytest.raises(NewerFrame):
        decode_record(RECORD[:3] + bytes([VERSION + 1]) + RECORD[4:])
    with pytest.raises(DamagedFrame):
        decode_record(b"HRF is how this text happens to start")


def test_no_kind_of_message_is_one_that_the_source_sends():
    ours = [value for name, value in vars(messages).items() if name.isupper() and isinstance(value, int)]
    assert len(set(ours)) == len(ours) > 7
    assert not set(ours) & set(b"BCRIUDTOYM")
    assert {it for it in ours if it < 0x80} == set(b"cbtresl")


def test_a_record_that_is_altered_cut_short_or_foreign_is_refused():
    draw = random.Random(1)
    for at, byte in enumerate(RECORD):
        altered = RECORD[:at] + bytes([byte ^ draw.randint(1, 255)]) + RECORD[at + 1 :]
        for record in (altered, RECORD[:at], draw.randbytes(at), RECORD[:4] + draw.randbytes(at)):
            with pytest.raises((DamagedFrame, NewerFrame) if at == 3 else DamagedFrame):
                unpack_body(decode_record(record)[1])


@pytest.mark.parametrize("content", [7, {"a": 1}, ["text"], [b""], [[b"B"]]])
def test_a_body_that_is_not_a_list_of_messages_is_refused(content):
    with pytest.raises(DamagedFrame, match="not a list of messages"):
        unpack_body(zstandard.compress(msgpack.packb(content)))
