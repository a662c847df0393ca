"""The last content of a pod's Secrets, for cleaning up after they were deleted together with the graph.

The kubelet empties the mount of a deleted Secret within moments. Replication never reads this copy, so deleting a
Secret still takes effect there.
"""

import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from headrace.logs import log

# The pod's own, and in memory, as the mounts are.
_FOLDER = Path("/dev/shm/headrace-secrets")
_REFRESH_SECONDS = 2


class KeptSecrets:
    def __init__(self, mounted: Path, keys: Mapping[str, Sequence[str]], folder: Path = _FOLDER) -> None:
        self._mounted = mounted
        self._keys = keys
        self._folder = folder

    def follow(self) -> None:
        """Takes a copy now, and keeps up with rotations from then on."""

        def refresh_forever() -> None:
            while True:
                time.sleep(_REFRESH_SECONDS)
                with suppress(OSError):
                    self._refresh()

        self.latest()
        threading.Thread(target=refresh_forever, name="secrets", daemon=True).start()

    def latest(self) -> Path:
        """A folder that is laid out as the mounts are."""
        try:
            self._refresh()
        except OSError as error:
            log.warning("cannot keep a copy of the Secrets for the clean-up", cause=str(error))
            return self._mounted
        return self._folder

    def _refresh(self) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        for name, keys in self._keys.items():
            kept, current = self._folder / name, _read(self._mounted / name, keys)
            if current and current != _read(kept, keys):
                kept.mkdir(exist_ok=True)
                for key in keys:
                    if key in current:
                        (kept / key).write_bytes(current[key])
                    else:
                        (kept / key).unlink(missing_ok=True)


def _read(secret: Path, keys: Sequence[str]) -> dict[str, bytes]:
    found = {}
    for key in keys:
        with suppress(FileNotFoundError):
            found[key] = (secret / key).read_bytes()
    return found
