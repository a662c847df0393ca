"""Running a program to its end, quietly unless it fails."""

import os
import pwd
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from headrace_lab.errors import LabError

Argument = str | Path


def run(
    *argv: Argument,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    unprivileged: bool = False,
) -> str:
    """Return the program's standard output. `env` adds to the environment."""
    try:
        done = subprocess.run(
            argv,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            **(unprivileged_account() if unprivileged else {}),
        )
    except OSError as error:
        raise LabError(f"cannot run {argv[0]}: {error.strerror}") from error
    if done.returncode:
        output = (done.stdout[-3000:] + done.stderr[-3000:]).strip()
        raise LabError(f"`{shlex.join(map(str, argv))}` ended with status {done.returncode}:\n{output}")
    return str(done.stdout)


def succeeds(*argv: Argument, env: Mapping[str, str] | None = None) -> bool:
    try:
        run(*argv, env=env)
    except LabError:
        return False
    return True


def unprivileged_account() -> dict[str, Any]:
    """Popen's arguments for a program that refuses to run as root, as PostgreSQL and PgBouncer do."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def hand_over(path: Path) -> None:
    """Give a file or a tree to the unprivileged account."""
    if account := unprivileged_account():
        for entry in (path, *path.rglob("*")):
            os.chown(entry, account["user"], account["group"], follow_symlinks=False)


def announce(message: str) -> None:
    """Progress goes to standard error, since standard output belongs to the command."""
    print(f"lab: {message}", file=sys.stderr, flush=True)
