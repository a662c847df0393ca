"""A graph under `headrace run`, reached through the files that the run keeps."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

from headrace.cli.flags import Flags
from headrace.cli.sites.calls import SILENCE_SECONDS, Line
from headrace.cli.sites.site import Site, address_of, choose_name
from headrace.local.errors import CommandError, InputError
from headrace.local.files import GraphFiles, is_locked, stamp
from headrace.local.manifests.resources import Manifests, load_manifests
from headrace.local.overrides import WHOLE_GRAPH, Overrides
from headrace.local.scratch import scratch_module
from headrace.policy.configs import handlers_of, module_configs
from headrace.spec.base import Model
from headrace.spec.resources import ErrorHandler, ReplicationGraph
from headrace.spec.status import GraphStatus
from headrace.threads import poll

_NEED_NO_RUN = ("check", "schema", "describe", "tail", "conflicts-list", "displaced-list")
_START_SECONDS = 30


class _Endpoint(Model):
    command_port: int
    token: str


class LocalSite(Site):
    def __init__(self, name: str | None, flags: Flags) -> None:
        self._manifests = load_manifests(flags.files, flags.namespace)
        self.graph = choose_graph(name, self._manifests, flags)
        name = self.graph.metadata.name
        self.address = address_of(name, flags)
        self._files = GraphFiles.beside(flags.files[0], self.graph.metadata.namespace, name)
        if self._running and self._files.overrides.exists():
            self.graph = Overrides.read(self._files.overrides).applied_to(self.graph)

    def handlers(self) -> list[ErrorHandler]:
        return handlers_of(self.graph, self._manifests.handlers)

    def statuses(self) -> Iterator[GraphStatus]:
        if self._running:
            poll(self._files.status.exists, _START_SECONDS)
        seen = None
        while True:
            # A run that ended with its machine had no chance to take back its Ready.
            path = self._files.status if self._running else self._files.parting_status
            latest = stamp(path)
            if latest is None:
                raise self._not_running()
            if latest != seen:
                seen = latest
                yield GraphStatus.model_validate_json(path.read_bytes())
            time.sleep(0.1)

    def live_status(self) -> GraphStatus:
        if not self._running:
            raise self._not_running()
        return self.status()

    def set_suspended(self, target: str | None, suspended: bool) -> None:
        generation = self.live_status().observed_generation
        with Overrides.edit(self._files.overrides) as overrides:
            overrides.suspend[target or WHOLE_GRAPH] = suspended
            if not suspended:
                overrides.resume(target or WHOLE_GRAPH)
        # The next command must meet the new module, and not the one that is about to be stopped.
        if not poll(lambda: self.status().observed_generation > generation, _START_SECONDS):
            raise CommandError("`headrace run` has not taken up the change; read its log")

    @contextmanager
    def _reach(self, module: str, name: str) -> Iterator[Line]:
        if self._running:
            yield _line_to(module, self._files.module(module).endpoint, lambda: self._running)
        elif name in _NEED_NO_RUN:
            config = module_configs(self.graph, self._manifests.handlers)[module]
            secrets = self._manifests.secrets_for(self.graph, config)
            with scratch_module(config, secrets) as child:
                yield _line_to(module, child.files.endpoint, lambda: child.exit_status() is None)
        else:
            raise self._not_running()

    @property
    def _running(self) -> bool:
        return is_locked(self._files.lock)

    def _not_running(self) -> CommandError:
        return CommandError(f"{self.name} is not running; start `headrace run` with the same -f first")


def choose_graph(name: str | None, manifests: Manifests, flags: Flags) -> ReplicationGraph:
    graphs = [g for g in manifests.graphs if flags.namespace in (None, g.metadata.namespace)]
    place = ", ".join(map(str, flags.files)) + (f" for namespace {flags.namespace}" if flags.namespace else "")
    name = choose_name(name, [graph.metadata.name for graph in graphs], place)
    chosen, *namesakes = (graph for graph in graphs if graph.metadata.name == name)
    if namesakes:
        raise InputError(f"several namespaces have a graph {name}; choose one with -n")
    return chosen


def _line_to(module: str, endpoint_file: Path, expected: Callable[[], bool]) -> Line:
    def attempt() -> Line | None:
        try:
            endpoint = _Endpoint.model_validate_json(endpoint_file.read_bytes())
            connection = HTTPConnection("127.0.0.1", endpoint.command_port, timeout=SILENCE_SECONDS)
            connection.connect()
        except (FileNotFoundError, ConnectionError):
            if not expected():
                raise CommandError(f"{module} ended before it could answer; its log says why") from None
            return None
        return Line(connection, {"Authorization": f"Bearer {endpoint.token}"})

    if line := poll(attempt, _START_SECONDS):
        return line
    raise CommandError(f"{module} did not start within {_START_SECONDS} seconds; read the log of `headrace run`")
