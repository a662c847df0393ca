"""Where the lab keeps things: a cache that outlives runs, and a folder for each run."""

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from headrace_lab.programs import announce

CHECKOUT = Path(__file__).resolve().parents[2]


def cache_root() -> Path:
    if chosen := os.environ.get("LAB_CACHE"):
        return Path(chosen).resolve()
    if os.geteuid() == 0:
        # PostgreSQL then runs as nobody, who cannot enter root's home.
        return Path("/var/cache/headrace-lab")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "headrace-lab"


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Exclude every other thread and process that shares this cache."""
    locks = cache_root() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with (locks / name).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, recipe: object, build: Callable[[Path], object]) -> Path:
    """Return a folder that `build` has filled, once for each recipe.

    It is built in place, because conda packages embed their prefix; so a marker, written last, tells that it is whole.
    """
    folder = cache_root() / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    marker = folder / ".complete"
    if marker.exists():
        return folder
    with locked(folder.name):
        if not marker.exists():
            announce(f"installing {name} into {folder}")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            marker.touch()
    return folder


def scratch(name: str) -> Path:
    """Make a folder for one server. Inside a lab it lies in the run's folder, so the lab's clean-up finds it."""
    folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=os.environ.get("LAB_DIR")))
    folder.chmod(0o711)
    return folder
