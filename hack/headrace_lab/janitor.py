"""The run's folder, and the process that cleans up after it.

The janitor waits for its standard input to close. That happens however the lab ends, even by SIGKILL, so this is the
only clean-up path. It finds servers by their pid files, and so also those that a test started or restarted.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from headrace_lab.daemon import PID_FILE, Daemon
from headrace_lab.errors import LabError
from headrace_lab.programs import Argument, announce, succeeds
from headrace_lab.waiting import wait_until

UNDO_FILE = "undo.jsonl"


@contextmanager
def run_directory() -> Iterator[Path]:
    directory = Path(tempfile.mkdtemp(prefix="headrace-lab-"))
    directory.chmod(0o711)
    os.environ["LAB_DIR"] = str(directory)
    argv = [sys.executable, "-P", "-m", __name__, str(directory)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True):
        yield directory


def undo_with(*argv: Argument) -> None:
    """Have the janitor run a command once the run's processes have ended."""
    with (Path(os.environ["LAB_DIR"]) / UNDO_FILE).open("a") as commands:
        print(json.dumps(list(map(str, argv))), file=commands)


def clean_up(directory: Path) -> None:
    for pid_file in directory.glob(f"*/{PID_FILE}"):
        daemon = Daemon(pid_file.parent)
        if (daemon.directory / "data" / "postmaster.pid").exists():
            daemon.stop(signal.SIGQUIT, patience=10)  # unlike a kill, this frees PostgreSQL's shared memory
        with suppress(LabError):  # one process that will not die must not shield the others
            daemon.kill()
    _undo(directory / UNDO_FILE)
    if destination := os.environ.get("LAB_LOGS"):
        _keep_logs(directory, Path(destination))
    shutil.rmtree(directory, ignore_errors=True)


def _undo(commands: Path) -> None:
    for line in commands.read_text().splitlines() if commands.exists() else ():
        try:
            wait_until(partial(succeeds, *json.loads(line)), f"the clean-up {line}", timeout=10)
        except LabError as error:
            announce(str(error))


def _keep_logs(directory: Path, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for log in directory.glob("*/*.log"):
        shutil.copy(log, destination / f"{log.parent.name}-{log.name}")


if __name__ == "__main__":
    sys.stdin.read()
    clean_up(Path(sys.argv[1]))
