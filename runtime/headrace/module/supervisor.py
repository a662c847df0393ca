"""Runs a module's sessions, and decides between retrying and stopping when one fails.

A session holds every connection, and all that it has done is durable elsewhere. So recovery from any error is the
same as recovery from a crash: start another session.
"""

import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from headrace.logs import log
from headrace.module.reporter import Reporter
from headrace.policy.errors.exceptions import Contention, HeadraceError, NotReady, Refused, Superseded, Unreachable
from headrace.policy.errors.handlers import BUILT_IN, choose, retry_allowance
from headrace.spec.base import fingerprint
from headrace.spec.handler import Edge, ErrorType
from headrace.spec.module import ModuleConfig
from headrace.spec.report import Abort, CopyProgress, ErrorReport, State

_RECHECK_SECONDS = 3
_QUIET_CONTENTIONS = 1
_RECOVERED_SECONDS = 30


class Interrupted(Exception):
    """Ends a session so that a command can change what it works from."""


class Supervisor:
    def __init__(self, config: ModuleConfig, reporter: Reporter, edge: Edge, settings: object) -> None:
        """`settings` are the module's connection, tables and mappings, a change of which ends an abort."""
        self.reporter = reporter
        self._config = config
        self._edge = edge
        self._settings = settings
        self._attempt = 0
        self._contentions = 0
        self._spent: dict[tuple[Edge, str], int] = {}
        """Attempts by failure, kept until the module has recovered: a session may progress and then fail alike."""
        self._healthy_since: float | None = None
        self._turn = threading.Lock()
        self._commands = threading.Lock()
        self._wake = threading.Event()
        state = reporter.state
        self.lifted: Abort | None = None
        """The abort that a person ended, until the module makes progress."""
        if state.abort and (
            state.resume_token != config.resume_token or state.abort.settings != self._digest(state.abort.error.edge)
        ):
            self.lift_abort()
        state.resume_token = config.resume_token
        self._show_stop()

    def run(self, session: Callable[[], None], while_stopped: Callable[[], None]) -> None:
        """Returns only when a newer instance has taken over."""
        while True:
            wait: float = _RECHECK_SECONDS
            if not self._show_stop():
                try:
                    with self._turn:
                        self._wake.clear()
                        session()
                except Superseded as error:
                    log.warning(str(error), reason=error.report.reason)
                    return
                except Interrupted:
                    wait = 0
                except Exception as error:
                    wait = self._after_failure(error if isinstance(error, HeadraceError) else self._internal(error))
            self._rest(wait, while_stopped)

    def progressed(
        self, copying: bool = False, copy: CopyProgress | None = None, waiting_for: Contention | None = None
    ) -> None:
        """`waiting_for` is what holds the work up, though the session is sound."""
        self._attempt = self._contentions = 0
        self.lifted = None
        self._note_health(not copying and copy is None)
        self.reporter.figures.copy_progress = copy
        if waiting_for:
            self.reporter.set_state(State.RETRYING, waiting_for.report)
        else:
            self.reporter.set_state(State.COPYING if copying else State.HEALTHY)

    def check_interrupt(self) -> None:
        if self._wake.is_set():
            raise Interrupted

    @contextmanager
    def between_sessions(self) -> Iterator[None]:
        with self._commands:
            self._wake.set()
            with self._turn:
                yield
            self._wake.set()

    def lift_abort(self) -> None:
        state = self.reporter.state
        if state.abort:
            self.lifted, state.abort = state.abort, None
            self._attempt = 0
            self._spent.clear()
            self.reporter.set_state(State.PENDING)

    @contextmanager
    def skipping(self) -> Iterator[ErrorReport]:
        """Gives the abort's error, and lifts the abort once the block has noted its change."""
        abort = self.reporter.state.abort
        if not abort:
            raise Refused("The module has not aborted, so there is nothing to skip.")
        if not abort.error.vector or abort.error.type is None:
            raise Refused(f"The abort is not about one change, so it cannot be skipped: {abort.error.message}")
        with self.between_sessions():
            yield abort.error
            self.lift_abort()
            self.reporter.save()

    def allow_healing(self, error: HeadraceError, requested: bool = False, ask_handler: bool = True) -> None:
        """Returns if a resync may heal the gap, and raises it as an abort otherwise."""
        gap = error.report
        handler = choose(self._config.handlers, gap.edge, ErrorType.CONNECTION) or BUILT_IN
        gap.handler = handler.name
        self.reporter.fired[handler.name] += ask_handler
        if not requested and self._config.resync_policy == "Manual":
            gap.message += " resyncPolicy is Manual, so run `headrace resync`."
            raise error
        if not requested and ask_handler and not retry_allowance(handler)[0] and not self.lifted:
            gap.message += " Run `headrace resume`, and a resync will heal it."
            raise error
        log.warning(f"{gap.message} A resync will heal it.", reason=gap.reason, handler=handler.name)

    def _note_health(self, is_streaming: bool) -> None:
        if self._spent:
            now = time.monotonic()
            self._healthy_since = (self._healthy_since or now) if is_streaming else None
            if self._healthy_since and now - self._healthy_since > _RECOVERED_SECONDS:
                self._spent.clear()

    def _show_stop(self) -> bool:
        abort = self.reporter.state.abort
        if abort:
            self.reporter.behind_since = self.reporter.behind_since or abort.behind_since
            self.reporter.set_state(State.ABORTED, abort.error, self._attempt)
        elif self._config.suspended:
            self.reporter.set_state(State.SUSPENDED)
        return bool(abort) or self._config.suspended

    def _after_failure(self, raised: HeadraceError) -> float:
        """Reports the error, and returns the seconds until the next session."""
        error = raised.report
        self.reporter.figures.copy_progress = None
        self.reporter.is_lag_known = False
        self._healthy_since = None
        if isinstance(raised, NotReady):
            if self.reporter.state.report.error != error:
                log.error(error.message, reason=error.reason)
            self.reporter.set_state(State.PENDING, error)
            return _RECHECK_SECONDS
        if isinstance(raised, Contention):
            self._contentions += 1
            log.warning(error.message, reason=error.reason, attempt=self._contentions)
            if self._contentions > _QUIET_CONTENTIONS:
                self.reporter.set_state(State.RETRYING, error, self._contentions)
            return min(0.1 * self._contentions, 2)
        if isinstance(raised, Unreachable):
            handler = choose(self._config.handlers, error.edge, ErrorType.CONNECTION) or BUILT_IN
            attempts, interval = retry_allowance(handler)
            error.handler = handler.name
            self.reporter.fired[handler.name] += 1
            self._attempt = max(self._attempt, self._spent.get((error.edge, error.reason), 0))
            if self._attempt < attempts:
                self._attempt = self._spent[error.edge, error.reason] = self._attempt + 1
                log.warning(error.message, reason=error.reason, handler=handler.name, attempt=self._attempt)
                self.reporter.set_state(State.RETRYING, error, self._attempt)
                return interval
            spent = f" Headrace gave up after {self._attempt} attempts." if self._attempt else ""
            error.message += f"{spent} Once the cause is mended, run `headrace resume`."
        self._abort(error)
        return 0

    def _abort(self, error: ErrorReport) -> None:
        log.error(error.message, reason=error.reason, handler=error.handler, action="ABORT")
        self.reporter.state.abort = Abort(
            error=error, settings=self._digest(error.edge), behind_since=self.reporter.behind_since
        )
        self._show_stop()
        self.reporter.save()

    def _rest(self, seconds: float, while_stopped: Callable[[], None]) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if seconds >= 1:
                with self._turn, suppress(HeadraceError):
                    while_stopped()
            if self._wake.wait(min(left, _RECHECK_SECONDS)):
                break
        with self._commands:
            self._wake.clear()

    def _digest(self, edge: Edge) -> str:
        handlers = sorted((it for it in self._config.handlers if it.spec.edge == edge), key=lambda it: it.name)
        return fingerprint(handlers, self._settings, self._config.queue, self._config.resync_policy)

    def _internal(self, error: Exception) -> HeadraceError:
        log.error("internal error", kind=type(error).__name__, stack=stack_of(error))
        message = f"Headrace failed with {type(error).__name__}; report it with this pod's log, then `headrace resume`."
        return HeadraceError(self._edge, "InternalError", message)


def stack_of(error: BaseException) -> list[str]:
    """Where it happened, without the exception's own text, which may quote a row."""
    return [f"{Path(at.filename).name}:{at.lineno} {at.name}" for at in traceback.extract_tb(error.__traceback__)]
