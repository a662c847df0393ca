"""Programs from the machine's Debian packages, unpacked into the cache rather than installed."""

import shutil
import sysconfig
from pathlib import Path

from headrace_lab.errors import LabError
from headrace_lab.places import cached
from headrace_lab.programs import run

LIBRARIES = Path("usr/lib") / str(sysconfig.get_config_var("MULTIARCH"))


def debian_tree(name: str, *packages: str) -> Path:
    """Return a root that holds `packages`, and whatever they need that this machine lacks."""
    return cached(name, packages, lambda folder: _unpack(packages, folder)) / "root"


def write_launcher(path: Path, tree: Path, program: str) -> Path:
    """Write a script that runs `program` of an unpacked tree with that tree's libraries."""
    libraries = f"{tree / LIBRARIES}:{tree / LIBRARIES.relative_to('usr')}"
    path.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH="{libraries}" exec "{tree / program}" "$@"\n')
    path.chmod(0o755)
    return path


def _unpack(packages: tuple[str, ...], folder: Path) -> None:
    if not shutil.which("apt-get"):
        raise LabError(f"{', '.join(packages)} can be fetched only with apt-get, which this machine lacks")
    # With lists and archives of its own, apt needs no root and leaves the machine's state alone.
    state = folder / "apt"
    for part in ("lists", "archives"):
        (state / part / "partial").mkdir(parents=True)
    settings = {"Dir::State::lists": state / "lists", "Dir::Cache": state, "Debug::NoLocking": 1}
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *packages)
    (folder / "root" / LIBRARIES).mkdir(parents=True)
    for archive in (state / "archives").glob("*.deb"):
        run("dpkg-deb", "--extract", archive, folder / "root")
    shutil.rmtree(state)
