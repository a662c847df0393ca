"""Waiting on a condition, with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

from headrace_lab.errors import LabError

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = 120, interval: float = 0.05) -> T:
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout:g} s for {what}")
        time.sleep(interval)
    return result
