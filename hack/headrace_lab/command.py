"""Running the user's command: its signals, its exit status, and the processes that it leaves behind."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

import psutil

from headrace_lab.daemon import kill_tree
from headrace_lab.programs import announce

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
GRACE_SECONDS = 20
PR_SET_CHILD_SUBREAPER = 36


def exit_on_signals() -> None:
    """Unwind on a signal, so that the lab is gone by the time that its caller sees it exit."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda received, _: sys.exit(128 + received))


def run_command(argv: Sequence[str]) -> int:
    """Return the command's exit status, as a shell would report it."""
    if sys.platform == "linux":
        # Orphans then become our children, so none of the command's descendants can get lost.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    own_children = psutil.Process().children()
    try:
        command = subprocess.Popen(argv)
    except OSError as error:
        announce(f"cannot run {argv[0]}: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126
    _forward_signals(command.pid)
    status = command.returncode = _reap_until(command.pid)
    signal.alarm(0)
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    _end_leftovers(own_children)
    return 128 - status if status < 0 else status


def _forward_signals(pid: int) -> None:
    def send(number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(pid, number)

    def forward(number: int, _: object) -> None:
        # The terminal has already sent Ctrl-C to the command, which may well live on, as psql does.
        if number != signal.SIGINT or not _in_foreground():
            send(number)
            signal.alarm(GRACE_SECONDS)

    signal.signal(signal.SIGALRM, lambda *_: send(signal.SIGKILL))
    for number in STOP_SIGNALS:
        signal.signal(number, forward)


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _reap_until(pid: int) -> int:
    while True:
        ended, status = os.wait()
        if ended == pid:
            return os.waitstatus_to_exitcode(status)


def _end_leftovers(own_children: list[psutil.Process]) -> None:
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            # The janitor stops PostgreSQL, more gently.
            if child not in own_children and child.name() != "postgres":
                kill_tree(child)
