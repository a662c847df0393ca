"""Cleans up after a process that cannot, because it was killed.

The guardian is a shell that leads the modules' process group and waits for its pipe to close, which the kernel does
however the owner ends. It needs nothing from the modules, so it also ends one that is frozen.
"""

import subprocess
from collections.abc import Sequence
from pathlib import Path

_SCRIPT = """
trap '' HUP INT TERM
read -r _
rm -rf -- "$1"
parting=$2
shift 2
for status; do cp -- "$parting" "$status.$$" && mv -f -- "$status.$$" "$status"; done
kill -KILL 0
"""


class Guardian:
    def __init__(
        self, scratch: Path, parting_status: Path | None = None, statuses: Sequence[Path] = (), lock: int | None = None
    ) -> None:
        """In the end it removes `scratch`, and copies `parting_status` over `statuses`; it holds `lock` until then."""
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _SCRIPT, "guardian", scratch, parting_status or "", *statuses],
            stdin=subprocess.PIPE,
            process_group=0,
            pass_fds=() if lock is None else (lock,),
        )

    @property
    def process_group(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def finish(self) -> None:
        self._process.communicate()
