"""Work that goes on beside a block, and waits for what another thread or process brings about."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Found = TypeVar("Found")

_SLOW_SECONDS = 0.001


@contextmanager
def background(name: str, work: Callable[[threading.Event], None], *, join: bool = False) -> Iterator[None]:
    """`work` is to return once its event is set, which the end of the block does."""
    done = threading.Event()
    thread = threading.Thread(target=work, args=(done,), name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        if join:
            thread.join()


class Pace:
    """For work that is repeated at every turn, and that grows with the number of tables in hand."""

    def __init__(self) -> None:
        self._not_before = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._not_before

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Once it is slow, it gets a tenth of the time."""
        began = time.thread_time()
        yield
        if (seconds := time.thread_time() - began) > _SLOW_SECONDS:
            self._not_before = time.monotonic() + 9 * seconds


def poll(look: Callable[[], Found], seconds: float, interval: float = 0.02) -> Found:
    """The first true result, or the last one."""
    deadline = time.monotonic() + seconds
    while not (found := look()) and time.monotonic() < deadline:
        time.sleep(interval)
    return found
