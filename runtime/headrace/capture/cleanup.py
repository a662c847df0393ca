"""Removes what a deleted graph made on the source."""

from pathlib import Path

from headrace.capture import slots
from headrace.capture.publications import read_claims, read_publications
from headrace.capture.rights import Rights
from headrace.capture.source import Source
from headrace.spec.module import CaptureConfig


def clean_up(config: CaptureConfig, secrets: Path) -> None:
    names = config.names
    with Source(config, secrets).server.connect() as database:
        claims = read_claims(database)
        if all(claim.graph == config.graph for claim in claims.values() if claim.slot == names.slot):
            slots.free_slot(database, names.slot, config.graph)
            slots.drop_slot(database, names.slot)
        rights = Rights.read(database)
        for name, publication in read_publications(database, names).items():
            if name in claims and claims[name].graph == config.graph:
                rights.drop_publication(database, name, publication.owner_name)
