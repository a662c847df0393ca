"""Removes what a deleted graph made on the source."""

from pathlib import Path

from headrace.capture.connector import SourceConnector
from headrace.capture.publishing.publications import read_owner_notes, read_publications
from headrace.capture.publishing.rights import Rights
from headrace.capture.slot import slots
from headrace.spec.module import CaptureConfig


def clean_up(config: CaptureConfig, secrets: Path) -> None:
    names = config.names
    with SourceConnector(config, secrets).server.connect() as database:
        notes = read_owner_notes(database)
        if all(note.graph == config.graph for note in notes.values() if note.slot == names.slot):
            slots.free_slot(database, names.slot, config.graph)
            slots.drop_slot(database, names.slot)
        rights = Rights.read(database)
        for name, publication in read_publications(database, names).items():
            if name in notes and notes[name].graph == config.graph:
                rights.drop_publication(database, name, publication.owner_name)
