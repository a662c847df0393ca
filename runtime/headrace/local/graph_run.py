"""One graph under `headrace run`: what the operator would do for it, with files in place of the API."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic_core import to_json

from headrace.files import replace
from headrace.local.child import stop_all
from headrace.local.files import GraphFiles, Stamp, make_private, stamp, take_lock
from headrace.local.guardian import Guardian
from headrace.local.manifests.resources import Manifests
from headrace.local.manifests.secrets import write_secrets
from headrace.local.overrides import WHOLE_GRAPH, Overrides
from headrace.local.workload import Workload
from headrace.logs import log
from headrace.policy.configs import module_configs
from headrace.policy.status.states import graph_status
from headrace.policy.status.topology import Observation
from headrace.spec.resources import ReplicationGraph
from headrace.spec.status import GraphStatus

_STOPPED = "`headrace run` is not running; start it to go on"


class GraphRun:
    def __init__(
        self, files: GraphFiles, manifest: ReplicationGraph, manifests: Manifests, status: Path | None
    ) -> None:
        make_private(files.folder)
        self._lock = take_lock(files.lock)
        self._files, self.manifest, self._manifests, self._graph = files, manifest, manifests, manifest
        self._status_files = [files.status, *([status.absolute()] if status else [])]
        self._log = log.bind(graph=f"{manifest.metadata.namespace}/{manifest.metadata.name}")
        self._workloads: dict[str, Workload] = {}
        self._observed: Mapping[str, Observation] | None = None
        self._status: GraphStatus | None = None
        self._generation = 0
        self._overrides_stamp: Stamp = None
        self._overrides = Overrides()
        self._overrides.resume(WHOLE_GRAPH)
        self._overrides.write(files.overrides)
        self._guardian = self._start_guardian()

    def update(self, manifest: ReplicationGraph, manifests: Manifests) -> None:
        with Overrides.edit(self._files.overrides) as overrides:
            overrides.yield_to_edit(self.manifest, manifest)
        self.manifest, self._manifests = manifest, manifests
        self._overrides_stamp = None

    def tend(self) -> None:
        if not self._guardian.alive:
            self._stop_modules()
            self._guardian = self._start_guardian()
        if (latest := stamp(self._files.overrides)) != self._overrides_stamp:
            self._overrides_stamp = latest
            with suppress(FileNotFoundError):
                self._overrides = Overrides.read(self._files.overrides)
            self._configure()
        for workload in self._workloads.values():
            workload.tend(self._guardian.process_group)
        self._workloads = {name: workload for name, workload in self._workloads.items() if not workload.retired}
        self._publish()

    def stop(self) -> None:
        """The guardian does the rest, so that a run ends in one way whether it is stopped or killed."""
        self._stop_modules()
        with suppress(OSError):
            self._publish()
        if not self._guardian.alive:
            self._guardian = self._start_guardian()
        self._guardian.finish()
        self._lock.close()

    def _start_guardian(self) -> Guardian:
        return Guardian(self._files.secrets, self._files.parting_status, self._status_files, self._lock.fileno())

    def _stop_modules(self) -> None:
        stop_all(workload.child for workload in self._workloads.values() if workload.child)
        for workload in self._workloads.values():
            workload.child = None

    def _configure(self) -> None:
        self._generation += 1
        self._graph = self._overrides.applied_to(self.manifest)
        self._graph.metadata.generation = self._generation
        configs = module_configs(self._graph, self._manifests.handlers)
        for name in configs.keys() - self._workloads.keys():
            self._workloads[name] = Workload(name, self._files.module(name))
        for name, workload in self._workloads.items():
            config = configs.get(name)
            workload.want(config)
            if config:
                write_secrets(workload.files.secrets, self._manifests.secrets_for(self._graph, config))
        self._observed = None

    def _publish(self) -> None:
        observed = {name: workload.observe() for name, workload in self._workloads.items()}
        if observed == self._observed:
            return
        status = self._derive(observed)
        stopped = {name: Observation(seen.report, False, _STOPPED) for name, seen in observed.items()}
        # The parting status goes first, so that there always is one to take back a Ready.
        replace(self._files.parting_status, to_json(self._derive(stopped).wire(), indent=2))
        for path in self._status_files:
            replace(path, to_json(status.wire(), indent=2), mode=0o644)
        if not self._status or (status.state, status.message) != (self._status.state, self._status.message):
            self._log.info(status.message, state=str(status.state))
        self._observed, self._status = observed, status

    def _derive(self, observed: Mapping[str, Observation]) -> GraphStatus:
        return graph_status(self._graph, self._manifests.handlers, observed, self._status, datetime.now(UTC))
