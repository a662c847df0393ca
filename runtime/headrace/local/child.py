"""One module, as a child process."""

import os
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Iterable
from typing import IO

from headrace.files import replace
from headrace.local.files import ModuleFiles, make_private
from headrace.spec.module import ModuleConfig

STOP_SECONDS = 3.0


class ChildProcess:
    def __init__(self, files: ModuleFiles, config: ModuleConfig, group: int, log: IO[bytes] | None = None) -> None:
        make_private(files.config.parent)
        replace(files.config, config.model_dump_json(indent=2).encode())
        files.endpoint.unlink(missing_ok=True)
        self.files = files
        self.instance = uuid.uuid4().hex[:12]
        self.started_at = time.monotonic()
        self._kill_at: float | None = None
        arguments = ["--config", files.config, "--secrets", files.secrets]
        arguments += ["--state-file", files.state, "--endpoint-file", files.endpoint]
        self._process = subprocess.Popen(
            # -P keeps Python files in the user's working directory from being imported in place of libraries.
            [sys.executable, "-P", "-m", "headrace", "module", *map(str, arguments)],
            env={**os.environ, "HEADRACE_INSTANCE": self.instance},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=group,
        )

    @property
    def stopping(self) -> bool:
        return self._kill_at is not None

    def ask_to_stop(self) -> None:
        if self._kill_at is None:
            self._kill_at = time.monotonic() + STOP_SECONDS
            self.files.endpoint.unlink(missing_ok=True)
            self._process.terminate()
            self._process.send_signal(signal.SIGCONT)

    def exit_status(self) -> int | None:
        """None while it runs. A child that overstays a request to stop is killed, which loses nothing."""
        if self._kill_at is not None and time.monotonic() > self._kill_at:
            self._process.kill()
        return self._process.poll()

    def wait(self) -> None:
        self.ask_to_stop()
        try:
            self._process.wait(max(0.0, (self._kill_at or 0.0) - time.monotonic()))
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self.files.endpoint.unlink(missing_ok=True)


def stop_all(children: Iterable[ChildProcess]) -> None:
    stopping = list(children)
    for child in stopping:
        child.ask_to_stop()
    for child in stopping:
        child.wait()
