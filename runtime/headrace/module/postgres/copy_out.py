"""Reads the output of COPY in blocks. psycopg's own loop costs several times as much for each row."""

import select
from collections.abc import Iterator

import psycopg
from psycopg import generators, pq

from headrace.module.postgres.compose import Sql, compose
from headrace.module.postgres.database import Database

BLOCK_BYTES = 2 * 2**20


def copy_out(database: Database, query: Sql) -> Iterator[tuple[bytes, int]]:
    """Whole lines of COPY text, and how many."""
    pgconn = database.pgconn
    with database.waiting():
        _expect(pgconn.exec_(compose("COPY ({}) TO STDOUT", query).as_bytes(database)), pq.ExecStatus.COPY_OUT)
    fetch, lines, room = pgconn.get_copy_data, [], BLOCK_BYTES
    while True:
        size, line = fetch(1)
        if size > 0:
            lines.append(line)
            room -= size
            if room > 0:
                continue
        elif size == 0:
            with database.waiting():
                select.select([pgconn.socket], [], [])
            pgconn.consume_input()
            continue
        yield b"".join(lines), len(lines)
        lines, room = [], BLOCK_BYTES
        if size < 0:
            break
    # Unlike get_result, this lets other threads run while it waits.
    for result in database.wait(generators.fetch_many(pgconn)):
        _expect(result, pq.ExecStatus.COMMAND_OK)


def _expect(result: pq.abc.PGresult, status: pq.ExecStatus) -> None:
    if result.status != status:
        error = psycopg.errors.error_from_result(result)
        raise error if error.sqlstate else psycopg.OperationalError()
