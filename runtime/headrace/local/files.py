"""Where a local run keeps a graph's state, and the lock by which only one run uses it."""

import fcntl
import os
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from headrace.local.errors import InputError
from headrace.threads import poll

Stamp = tuple[int, int, int] | None
_PATIENCE_SECONDS = 1.0


class ModuleFiles(NamedTuple):
    config: Path
    state: Path
    endpoint: Path
    secrets: Path


class GraphFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.status = folder / "status.json"
        self.parting_status = folder / "parting-status.json"
        """What the status becomes if the run is killed."""
        self.overrides = folder / "overrides.json"
        self.lock = folder / "lock"
        self.secrets = folder / "secrets"

    @classmethod
    def beside(cls, first_manifest: Path, namespace: str, name: str) -> "GraphFiles":
        home = first_manifest if first_manifest.is_dir() else first_manifest.parent
        return cls(home.absolute() / ".headrace" / f"{namespace}.{name}")

    def module(self, name: str) -> ModuleFiles:
        slug = name.replace("/", "-")
        folder = self.folder / slug
        return ModuleFiles(folder / "config.json", folder / "state.json", folder / "endpoint.json", self.secrets / slug)


def make_private(folder: Path) -> None:
    for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
        missing.mkdir(mode=0o700, exist_ok=True)


def stamp(path: Path) -> Stamp:
    """Differs once the file has changed."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def take_lock(path: Path) -> BinaryIO:
    """Closing the file, or dying, lets go. It waits a little, for a command's look or a killed run's clean-up."""
    file = open(path, "ab", opener=partial(os.open, mode=0o600))  # noqa: SIM115
    if not poll(lambda: _acquired(file.fileno(), fcntl.LOCK_EX), _PATIENCE_SECONDS):
        file.close()
        raise InputError(f"another `headrace run` is already running on {path.parent}; stop it first")
    return file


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
