"""One run for each graph's state. The kernel lets go of the lock, so there is never a stale one."""

import fcntl
import os
import time
from pathlib import Path

from headrace.local.errors import InputError

_PATIENCE_SECONDS = 1.0


def take_lock(path: Path) -> int:
    """Returns the descriptor that holds it. It waits a little, for a command's look or a killed run's clean-up."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not _acquired(descriptor, fcntl.LOCK_EX):
        if time.monotonic() > deadline:
            os.close(descriptor)
            raise InputError(f"another `headrace run` is already running on {path.parent}; stop it first")
        time.sleep(0.02)
    return descriptor


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not _acquired(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _acquired(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
