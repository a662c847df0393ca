"""Work that goes on beside a block, and waits for what another thread or process brings about."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Found = TypeVar("Found")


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


def poll(look: Callable[[], Found], seconds: float, interval: float = 0.02) -> Found:
    """The first true result, or the last one."""
    deadline = time.monotonic() + seconds
    while not (found := look()) and time.monotonic() < deadline:
        time.sleep(interval)
    return found
