"""Where a local run keeps a graph's state, and how it writes there."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

Stamp = tuple[int, int, int] | None


@dataclass(frozen=True)
class ModuleFiles:
    config: Path
    state: Path
    endpoint: Path
    secrets: Path


@dataclass(frozen=True)
class GraphFiles:
    folder: Path

    @classmethod
    def beside(cls, first_manifest: Path, namespace: str, name: str) -> "GraphFiles":
        home = first_manifest if first_manifest.is_dir() else first_manifest.parent
        return cls(home.absolute() / ".headrace" / f"{namespace}.{name}")

    @property
    def status(self) -> Path:
        return self.folder / "status.json"

    @property
    def parting_status(self) -> Path:
        """What the status becomes if the run is killed."""
        return self.folder / "parting-status.json"

    @property
    def overrides(self) -> Path:
        return self.folder / "overrides.json"

    @property
    def lock(self) -> Path:
        return self.folder / "lock"

    @property
    def secrets(self) -> Path:
        return self.folder / "secrets"

    def module(self, name: str) -> ModuleFiles:
        slug = name.replace("/", "-")
        folder = self.folder / slug
        return ModuleFiles(folder / "config.json", folder / "state.json", folder / "endpoint.json", self.secrets / slug)


def make_private(folder: Path) -> None:
    for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
        missing.mkdir(mode=0o700, exist_ok=True)


def replace(path: Path, content: bytes, mode: int = 0o600) -> None:
    """A reader sees the old content or the new, never a part."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as file:
        file.write(content)
    try:
        os.chmod(file.name, mode)
        os.replace(file.name, path)
    except OSError:
        os.unlink(file.name)
        raise


def stamp(path: Path) -> Stamp:
    """Differs once the file has changed."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
