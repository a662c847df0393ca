"""Headrace, as a user runs it without Kubernetes."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import yaml

from headrace_bench.contender import ContenderError, Processes
from headrace_bench.pipeline import Pipeline
from headrace_bench.workload import Document
from headrace_lab.programs import Argument

API_VERSION = "headrace.dev/v1alpha1"
MODULES = ("capture", "applier")


class Headrace(Pipeline):
    def configure(self, directory: Path) -> Sequence[Argument]:
        (directory / "graph.yaml").write_text(yaml.safe_dump_all(self._manifests()))
        return ["headrace", "run", "-f", "graph.yaml", "--status", "status.json"]

    def command(self, *words: str) -> subprocess.Popen[bytes]:
        arguments = ["headrace", *words, "-f", "graph.yaml"]
        return subprocess.Popen(arguments, cwd=self.daemon.directory, stdout=subprocess.DEVNULL)

    def own_processes(self) -> Processes:
        found: Processes = {}
        with suppress(psutil.NoSuchProcess):
            if supervisor := self.daemon.process:
                found[supervisor] = "headrace run"
                for child in supervisor.children(recursive=True):
                    command = " ".join(child.cmdline()[1:])
                    found[child] = "headrace " + next((name for name in MODULES if name in command), "run")
        return found

    def is_streaming(self) -> bool:
        conditions = self._status().get("conditions", [])
        return any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)

    def raise_if_stopped(self) -> None:
        super().raise_if_stopped()
        if self._status().get("state") == "Aborted":
            raise self.failure("the graph aborted")

    def check(self) -> None:
        super().check()
        if self.variant.skips:
            expected = round(self.stage.changes_written * self.variant.skipped_share)
            recorded = self.target.value('SELECT count(*) FROM grdl."$CONFLICT_RESOLUTION_TX$"')
            if recorded != expected:
                raise ContenderError(f"{recorded} conflicts are recorded, not {expected}")

    def _status(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.daemon.directory / "status.json").read_text()))
        except FileNotFoundError:
            return {}

    def _manifests(self) -> Iterator[Document]:
        uris = {"source": self.uri(self.stage.source), "target": self.uri(self.target, distant=True)}
        for name, uri in uris.items():
            yield {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"uri": uri}}
        graph = self.role.replace("_", "-")
        yield _resource("ReplicationGraph", graph, self._graph())
        if subtype := self.variant.skips:
            match = {"edge": "applier-target", "type": "CONSTRAINT_VIOLATION", "subtype": subtype}
            yield _resource("ErrorHandler", "skip", {"graph": graph, **match, "action": "CONTINUE"})

    def _graph(self) -> Document:
        source = {
            "connection": {"uriSecretRef": {"name": "source"}},
            "tables": [{"name": "public.*"}],
            "slot": {"name": self.role},
            "mappings": list(self.variant.capture_mappings),
        }
        target = {
            "name": "target",
            "connection": {"uriSecretRef": {"name": "target"}},
            "initialCopy": self.stage.workload.begins_empty,
            "mappings": list(self.variant.applier_mappings),
        }
        queue = {"bootstrapServers": self.stage.lab.kafka.address, "topic": {"name": self.role}}
        return {"source": source, "queue": queue, "targets": [target], **self.stage.workload.settings}


def _resource(kind: str, name: str, spec: Document) -> Document:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}
