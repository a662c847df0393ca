"""`verify`: compares each table with the source's at one position of the stream.

Both sides first digest their own snapshot of that position, while the stream goes on. Only a table that is mapped, or
whose digests disagree, is then sent through the stream and compared row by row.
"""

import threading
from collections.abc import Generator, Iterator
from contextlib import suppress

import psycopg

from headrace.applier.errands import Await, Errand
from headrace.applier.kit import Kit
from headrace.applier.tracking import TableState
from headrace.module.digests import digest_rows
from headrace.spec.commands import Verified
from headrace.stream.messages import Digest


def verify(kit: Kit, names: list[str], repair: bool, run: Await) -> Iterator[Verified | None]:
    states = {name: kit.ledger.tables[name] for name in names}
    agreed = yield from _agree_by_digest(kit, [name for name, it in states.items() if _is_plain(name, it)], run)
    for name, digest in agreed.items():
        yield Verified(table=str(states.pop(name).destination), rows=digest.rows, differences=0, unexplained=0)
    errand = Errand([name for name, it in states.items() if not it.facts.withheld], mends=repair)
    if errand.tables:
        yield from run(errand)
    unmappable = {str(states[vector["table"]].destination) for vector in errand.failed}
    for result in errand.results:
        result.repaired = result.repaired and not errand.problem
        result.message = errand.problem if result.table in unmappable or (repair and result.differences) else ""
        yield result
    compared = {it.table for it in errand.results}
    for name, state in states.items():
        if str(state.destination) not in compared:
            why = errand.problem or state.difference(name, is_missing=False) or "It could not be read on the source."
            yield Verified(table=str(state.destination), rows=0, differences=0, unexplained=0, message=why)


def _is_plain(name: str, state: TableState) -> bool:
    """A table with a mark on it takes the long way, which clears the mark in the applier's own transaction."""
    return not (state.mapping or state.facts.mapping or state.difference(name, is_missing=False))


def _agree_by_digest(kit: Kit, names: list[str], run: Await) -> Generator[None, None, dict[str, Digest]]:
    database, ours = kit.database, {}
    tables = {name: kit.definitions.get(kit.ledger.tables[name].destination) for name in names}

    def digest() -> None:
        # An error leaves the remaining tables to the comparison of rows, which reports it properly.
        with suppress(psycopg.Error):
            for name, table in tables.items():
                columns = [it.column.name for it in kit.ledger.tables[name].facts.columns]
                if table and table.columns.keys() >= set(columns):
                    ours[name] = digest_rows(database, columns, table.rows)

    worker = threading.Thread(target=digest, name="digests", daemon=True)

    def take_snapshot() -> None:
        if worker.ident is None:
            with suppress(psycopg.Error):
                database.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL enable_seqscan = on; SELECT 1")
            worker.start()

    errand = Errand(names, at_position=take_snapshot)
    if names:
        yield from run(errand)
    while worker.is_alive():
        worker.join(1)
        yield None
    database.rollback()
    return {name: it for name, it in ours.items() if errand.digests.get(name) == it}
