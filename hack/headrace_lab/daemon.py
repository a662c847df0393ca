"""A background process that any process of the lab can stop, since its identity is kept in a file."""

import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from headrace_lab.errors import LabError
from headrace_lab.programs import Argument, unprivileged_account
from headrace_lab.waiting import wait_until

PID_FILE = "daemon.pid"


@dataclass(frozen=True)
class Daemon:
    directory: Path

    @property
    def log(self) -> Path:
        return self.directory / "server.log"

    @property
    def process(self) -> psutil.Process | None:
        """The live process. Its start time is compared too, so a recycled id is never signalled."""
        with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
            pid, started = (self.directory / PID_FILE).read_text().split()
            process = psutil.Process(int(pid))
            if abs(_started(process) - float(started)) < 2 and is_alive(process):
                return process
        return None

    def spawn(
        self, argv: Sequence[Argument], *, env: Mapping[str, str] | None = None, unprivileged: bool = False
    ) -> None:
        with self.log.open("ab") as log:
            child = subprocess.Popen(
                argv,
                cwd=self.directory,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Ctrl-C is for the command, whose own clean-up may still need the servers.
                start_new_session=True,
                **(unprivileged_account() if unprivileged else {}),
            )
        (self.directory / PID_FILE).write_text(f"{child.pid} {_started(psutil.Process(child.pid))}")
        threading.Thread(target=child.wait, daemon=True).start()

    def await_ready(self, is_ready: Callable[[], object], timeout: float = 180) -> None:
        def check() -> object:
            if self.process is None:
                raise LabError("the process ended")
            return is_ready()

        try:
            wait_until(check, "readiness", timeout)
        except LabError as error:
            tail = self.log.read_text(errors="replace")[-3000:]
            raise LabError(f"{self.directory.name} did not start: {error}. Its log ends:\n{tail}") from error

    def stop(self, request: signal.Signals, patience: float = 60) -> None:
        """Ask the process to end, and kill it if it has not within `patience` seconds."""
        if process := self.process:
            with suppress(psutil.NoSuchProcess, LabError):
                process.send_signal(request)
                process.resume()
                wait_until(lambda: not is_alive(process), "a clean stop", patience, interval=0.02)
            self.kill()

    def kill(self) -> None:
        if process := self.process:
            kill_tree(process)


def kill_tree(root: psutil.Process) -> None:
    family = [root]
    with suppress(psutil.NoSuchProcess):
        root.suspend()  # so that it forks no child between the listing and the kill
        family += root.children(recursive=True)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_until(lambda: not any(map(is_alive, family)), f"process {root.pid} to end", interval=0.02)


def is_alive(process: psutil.Process) -> bool:
    try:
        # A threaded program shows as a zombie while its other threads still hold its ports and locks.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def _started(process: psutil.Process) -> float:
    """Seconds since boot, which a step of the wall clock does not move."""
    return process.create_time() - psutil.boot_time()
