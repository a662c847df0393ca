"""The loop of `headrace run`. It polls a few files, which costs next to nothing and works on every file system."""

import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from headrace.local.errors import InputError
from headrace.local.files import GraphFiles, Stamp, stamp
from headrace.local.graph_run import GraphRun
from headrace.local.manifests.documents import manifest_files
from headrace.local.manifests.resources import Manifests, load_manifests
from headrace.logs import log
from headrace.policy.admission.review import review
from headrace.spec.resources import ReplicationGraph

_TICK_SECONDS = 0.1
_TICKS_BETWEEN_LOOKS = 3


class Runner:
    def __init__(self, paths: Sequence[Path], namespace: str | None, status: Path | None) -> None:
        self._paths, self._namespace, self._status = paths, namespace, status
        self._runs: dict[tuple[str, str], GraphRun] = {}
        self._stopping = False
        self._loaded = self._seen = self._stamps()

    def run(self) -> None:
        """Returns after SIGTERM, SIGINT or SIGHUP, with every module stopped."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # nohup
                signal.signal(number, self._ask_to_stop)
        try:
            self._apply(load_manifests(self._paths, self._namespace))
            ticks = 0
            while not self._stopping:
                for run in self._runs.values():
                    run.tend()
                time.sleep(_TICK_SECONDS)
                ticks += 1
                if ticks % _TICKS_BETWEEN_LOOKS == 0:
                    self._follow_edits()
        finally:
            with ExitStack() as stack:
                for run in self._runs.values():
                    stack.callback(run.stop)

    def _ask_to_stop(self, *_: object) -> None:
        self._stopping = True

    def _stamps(self) -> dict[Path, Stamp]:
        own = self._status and self._status.resolve()
        return {file: stamp(file) for file in manifest_files(self._paths) if file.resolve() != own}

    def _follow_edits(self) -> None:
        """Files are read once they have stood still for two looks, as an editor may be halfway through them."""
        try:
            before, self._seen = self._seen, self._stamps()
            if self._seen == before != self._loaded:
                self._loaded = self._seen
                self._apply(load_manifests(self._paths, self._namespace))
                log.info("Applied the edited manifests")
        except InputError as error:
            log.error("The edit is refused, and the earlier manifests stay in effect", problem=str(error))

    def _apply(self, manifests: Manifests) -> None:
        if self._status and len(manifests.graphs) > 1:
            raise InputError("--status holds one graph's status; leave it out and read .headrace/*/status.json")
        graphs = {(graph.metadata.namespace, graph.metadata.name): graph for graph in manifests.graphs}
        for key in graphs.keys() & self._runs.keys():
            if problems := review(_body(graphs[key]), _body(self._runs[key].manifest), ()).problems:
                raise InputError("\n".join(problems))
        for warning in manifests.warnings:
            log.warning(warning)
        for key in self._runs.keys() - graphs.keys():
            self._runs.pop(key).stop()
        for key, graph in graphs.items():
            if key in self._runs:
                self._runs[key].update(graph, manifests)
            else:
                self._runs[key] = GraphRun(GraphFiles.beside(self._paths[0], *key), graph, manifests, self._status)


def _body(graph: ReplicationGraph) -> dict[str, object]:
    return graph.model_dump(mode="json", exclude_unset=True)
