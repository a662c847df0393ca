"""Where the demo's manifests run, and how its commands are shown."""

import json
import shlex
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import click

from headrace.spec.status import GraphStatus
from headrace_lab import wait_until

GRAPH = "bank"


def tell(story: str) -> None:
    click.secho(f"\n## {story}", bold=True)


def show(*command: str) -> None:
    click.secho(f"\n$ {shlex.join(command)}", fg="cyan")
    subprocess.run(command, check=True)


def quietly(*command: str, given: str | None = None) -> str:
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(f"{command[0]} failed: {done.stderr}")
    return done.stdout


def in_background(stack: ExitStack, log: Path, *command: str) -> subprocess.Popen[bytes]:
    output = stack.enter_context(log.open("wb"))
    process = stack.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
    stack.callback(process.terminate)
    return process


class Cluster:
    """Works in the current folder, so that the commands shown are short."""

    flags: tuple[str, ...] = ()

    def apply(self, name: str, manifest: str) -> None:
        Path(name).write_text(manifest)
        show("kubectl", "apply", "-f", name)

    def overview(self) -> None:
        show("kubectl", "get", "replicationgraphs")
        self.headrace("status")

    def headrace(self, command: str, *options: str) -> None:
        show("headrace", *command.split(), GRAPH, *self.flags, *options)

    def picture(self) -> str:
        return quietly("headrace", "status", GRAPH, *self.flags, "-o", "svg")

    def status(self) -> GraphStatus:
        body = json.loads(quietly("kubectl", "get", "replicationgraph", GRAPH, "-o", "json"))
        return GraphStatus.model_validate(body.get("status", {}))

    def wait(self, what: str, reached: Callable[[GraphStatus], object]) -> None:
        wait_until(lambda: reached(self.status()), what, timeout=180, interval=0.5)


class LocalRun(Cluster):
    flags = ("-f", ".")
    _status = Path(".status.json")

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._started = False

    def apply(self, name: str, manifest: str) -> None:
        Path(name).write_text(manifest)
        click.secho(f"\n(saved {name})", fg="cyan")
        if not self._started and "kind: ReplicationGraph" in manifest:
            click.secho("\n$ headrace run -f . &", fg="cyan")
            in_background(self._stack, Path("run.log"), "headrace", "run", *self.flags, "--status", str(self._status))
            self._started = True

    def overview(self) -> None:
        self.headrace("status")

    def status(self) -> GraphStatus:
        return GraphStatus.model_validate_json(self._status.read_text() if self._status.exists() else "{}")
