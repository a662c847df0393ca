"""Reads a table with no key under one snapshot, on a thread and a connection of its own, as fast as it is taken."""

import threading
from contextlib import suppress
from queue import Full, Queue

from headrace.capture.ranges.reading import RangeReader, Read
from headrace.module.postgres.comparison import Comparisons
from headrace.module.postgres.database import Server
from headrace.stream.ranges import Span

_PIECES_AHEAD = 2


class PieceReader:
    def __init__(self, server: Server, reader: RangeReader) -> None:
        self._reads = Queue[Read](_PIECES_AHEAD)
        self._is_closed = False
        threading.Thread(target=self._work, args=(server, reader), name="pieces", daemon=True).start()

    def take(self) -> Read | None:
        return None if self._reads.empty() else self._reads.get()

    def close(self) -> None:
        self._is_closed = True

    def _work(self, server: Server, reader: RangeReader) -> None:
        try:
            with server.connect() as database:
                database.working_on = [reader.published.table.name]
                all(map(self._put, reader.read_pieces(database, Comparisons(database))))
        except Exception as error:
            self._put(Read(Span(), error=error))

    def _put(self, read: Read) -> bool:
        read.is_done = True
        while not self._is_closed:
            with suppress(Full):
                self._reads.put(read, timeout=0.2)
                return True
        return False
