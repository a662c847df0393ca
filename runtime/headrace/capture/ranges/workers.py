"""The threads that read ranges, each over a connection of its own, which it closes when it has been idle a while."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from queue import Empty, SimpleQueue
from typing import NamedTuple

from headrace.capture.ranges.reading import RangeReader, Read, WritersOpen
from headrace.module.postgres.comparison import Comparisons
from headrace.module.postgres.database import Server
from headrace.threads import background

_IDLE_SECONDS = 5
# A range is read by its index, also from a table that has no statistics yet.
_PLANS = "SET enable_seqscan = off; SET enable_sort = off; SET max_parallel_workers_per_gather = 0"


class Task(NamedTuple):
    reader: RangeReader
    read: Read
    most_rows: int


@contextmanager
def start_workers(server: Server, count: int) -> Iterator[SimpleQueue[Task]]:
    tasks = SimpleQueue[Task]()

    def take() -> Task | None:
        try:
            return tasks.get(timeout=_IDLE_SECONDS)
        except Empty:
            return None

    def work(done: threading.Event) -> None:
        while not done.is_set():
            task = take()
            try:
                if task:
                    with server.connect() as database:
                        database.execute(_PLANS)
                        comparisons = Comparisons(database)
                        while task and not done.is_set():
                            database.working_on = [task.reader.published.table.name]
                            try:
                                task.reader.read(database, comparisons, task.read, task.most_rows)
                            except WritersOpen as error:
                                task.read.error = error
                            task.read.is_done, task = True, None
                            task = take()
            except Exception as error:
                # The connection has been closed, which ends whatever the read had begun.
                if task:
                    task.read.error, task.read.is_done = error, True

    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(background("ranges", work))
        yield tasks
