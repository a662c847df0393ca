"""The run's folder, and the process that cleans up after it.

The janitor waits for its standard input to close. That happens however the lab ends, even by SIGKILL, so this is the
only clean-up path. It finds servers by their pid files, and so also those that a test started or restarted.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from headrace_lab.daemon import PID_FILE, Daemon


@contextmanager
def run_directory() -> Iterator[Path]:
    directory = Path(tempfile.mkdtemp(prefix="headrace-lab-"))
    directory.chmod(0o711)
    os.environ["LAB_DIR"] = str(directory)
    argv = [sys.executable, "-P", "-m", __name__, str(directory)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True):
        yield directory


def clean_up(directory: Path) -> None:
    for pid_file in directory.glob(f"*/{PID_FILE}"):
        daemon = Daemon(pid_file.parent)
        if (daemon.directory / "data" / "postmaster.pid").exists():
            daemon.stop(signal.SIGQUIT, patience=10)  # unlike a kill, this frees PostgreSQL's shared memory
        daemon.kill()
    if destination := os.environ.get("LAB_LOGS"):
        _keep_logs(directory, Path(destination))
    shutil.rmtree(directory, ignore_errors=True)


def _keep_logs(directory: Path, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for log in directory.glob("*/*.log"):
        shutil.copy(log, destination / f"{log.parent.name}-{log.name}")


if __name__ == "__main__":
    sys.stdin.read()
    clean_up(Path(sys.argv[1]))
