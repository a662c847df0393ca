"""Keeps one module running with its configuration, as a Deployment does."""

import time
from contextlib import suppress

from headrace.local.child import ChildProcess
from headrace.local.files import ModuleFiles, Stamp, stamp
from headrace.logs import log
from headrace.policy.status.topology import Observation
from headrace.spec.base import fingerprint
from headrace.spec.module import ModuleConfig
from headrace.spec.report import ModuleState, Report

_SETTLED_SECONDS = 10.0
_PROMPT_RESTARTS = 5
_LONGEST_PAUSE_SECONDS = 5.0


class Workload:
    def __init__(self, name: str, files: ModuleFiles) -> None:
        self.files = files
        self.child: ChildProcess | None = None
        self._log = log.bind(module=name)
        self._config: ModuleConfig | None = None
        self._crashes = 0
        self._last_exit = 0
        self._start_at = 0.0
        self._report: Report | None = None
        self._report_stamp: Stamp = None

    def want(self, config: ModuleConfig | None) -> None:
        """None retires the module."""
        unchanged = config and self._config and fingerprint(config) == fingerprint(self._config)
        self._config = config
        if not unchanged:
            self._crashes, self._start_at = 0, 0.0
            if self.child:
                self.child.ask_to_stop()

    @property
    def retired(self) -> bool:
        return self._config is None and self.child is None

    def tend(self, group: int) -> None:
        """The next process starts only when the last has ended."""
        if self.child and (status := self.child.exit_status()) is not None:
            if not self.child.stopping:
                self._note_crash(status, time.monotonic() - self.child.started_at)
            self.child.wait()
            self.child = None
        if self.child is None and self._config and time.monotonic() >= self._start_at:
            self.child = ChildProcess(self.files, self._config, group)

    def observe(self) -> Observation:
        if (latest := stamp(self.files.state)) != self._report_stamp:
            self._report_stamp, self._report = latest, None
            # The module itself says what is wrong with a state file that cannot be read.
            with suppress(OSError, ValueError):
                self._report = ModuleState.model_validate_json(self.files.state.read_bytes()).report
        alive = bool(self.child and self._report and self._report.instance == self.child.instance)
        if not alive and self._crashes > _PROMPT_RESTARTS:
            problem = f"its process keeps ending with status {self._last_exit}; read the log of `headrace run`"
            return Observation(self._report, alive, problem)
        return Observation(self._report, alive)

    def _note_crash(self, status: int, lifetime: float) -> None:
        self._crashes = 1 if lifetime > _SETTLED_SECONDS else self._crashes + 1
        self._last_exit = status
        # Only a module that fails by itself is likely to fail again at once.
        pause = 0.0 if status < 0 else min(max(0, self._crashes - _PROMPT_RESTARTS), _LONGEST_PAUSE_SECONDS)
        self._start_at = time.monotonic() + pause
        self._log.warning("The module ended, and is restarted", exit_status=status, pause_seconds=pause)
