"""Takes graphs that differ only in their handlers through one outage together, and notes what each of them shows."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from tests.e2e.stage import edge
from tests.support.manifests import states, unhealthy
from tests.support.pipeline import EDGES

MODULES = ("capture", "applier/copy")
_ROWS = "SELECT * FROM items ORDER BY id"


def add_graphs(stage):
    """Each handler is named `<graph>-<edge>`. The applier of `abort` has only the built-in one."""
    quickly = {"retry": {"attempts": 600, "intervalSeconds": 1}}
    graphs = {name: stage.add_items(name) for name in ("retry", "abort", "mixed", "any-abort", "any-continue")}

    def handle(graph, edges, type, action, **spec):
        for name in edges:
            graphs[graph].handle(name, name, type, action, **spec)

    handle("retry", EDGES, "CONNECTION_ERROR", "RETRY", **quickly)
    handle("abort", EDGES[:2], "CONNECTION_ERROR", "ABORT")
    handle("mixed", ["source-capture"], "CONNECTION_ERROR", "RETRY", retry={"attempts": 1, "intervalSeconds": 1})
    handle("mixed", ["capture-queue"], "CONNECTION_ERROR", "RETRY", **quickly)
    handle("mixed", EDGES[2:], "CONNECTION_ERROR", "ABORT")
    handle("any-abort", EDGES, "ANY_ERROR", "ABORT")
    handle("any-continue", EDGES, "ANY_ERROR", "CONTINUE")


class Outage(NamedTuple):
    edges: list[str]
    """Those that it cuts."""
    cause: Callable[[list], None]
    mend: Callable[[list], None]
    """Is given only the graphs whose capture still tries. The others are left for a resume to mend."""
    source_is_down: bool = False


class Story:
    """What one graph showed: `during` the outage, `after` it was mended, and once `resumed`."""

    def __init__(self, graph):
        self.graph = graph
        graph.wait_healthy()
        self.rows_before = self.target_rows()
        self._began = datetime.now(UTC)
        self._earlier_events = {event["metadata"]["name"] for event in graph.events()}

    def target_rows(self):
        return self.graph.targets["copy"].admin(_ROWS)

    def write(self):
        """An insert, an update and a delete, so that a gap is healed only by a whole resync."""
        newest = self.rows_before[-1][0]
        self.graph.insert(newest + 1)
        self.graph.source(f"UPDATE items SET amount = {newest} WHERE id = 1")
        self.graph.source(f"DELETE FROM items WHERE id = {newest} AND id > 1")
        self.source_rows = self.graph.source(_ROWS)

    def note_outage(self, edges):
        # Where attempts are a second apart, a second one shows that they are counted.
        attempts = 2 if self.graph.name in ("retry", "mixed") else 1

        def has_reacted(it):
            return it["state"] == "Red" or (it["state"] == "Retrying" and it["attempt"] >= attempts)

        self.during = self.graph.wait_for(lambda status: all(has_reacted(edge(status, name)) for name in edges))

    @property
    def aborted(self):
        return [module for module in MODULES if states(self.during)[module] == "Aborted"]

    def note_mending(self):
        if self.aborted:
            self.after = self.graph.wait_for(lambda status: "capture" in self.aborted or _captures(status))
        else:
            self.after = self._wait_equal()
        self.rows_after = self.target_rows()
        self.logs, self.earlier_logs = {it: [] for it in MODULES}, {it: [] for it in MODULES}
        for module in MODULES:
            for line in self.graph.log(module):
                is_new = datetime.fromisoformat(line["timestamp"]) > self._began
                (self.logs if is_new else self.earlier_logs)[module].append(line)

    def resume(self):
        if self.aborted:
            self.graph.resume(None if "capture" in self.aborted else "copy")

    def note_recovery(self):
        self.resumed = self._wait_equal()
        self.rows_resumed = self.target_rows()
        self.records = self.graph.records() + self.graph.conflicts("copy")
        self.events = [it for it in self.graph.events() if it["metadata"]["name"] not in self._earlier_events]

    def _wait_equal(self):
        return self.graph.wait_for(lambda status: not unhealthy(status) and self.target_rows() == self.source_rows)


def live_through(outage, graphs):
    """Returns each graph's Story, by name, and leaves all of them healthy for the next outage."""
    stories = [Story(graph) for graph in graphs]
    outage.cause(graphs)
    try:
        for story in stories:
            if not outage.source_is_down:
                story.write()
        for story in stories:
            story.note_outage(outage.edges)
    except BaseException:
        graphs[0].lab.start()
        raise
    outage.mend([story.graph for story in stories if "capture" not in story.aborted])
    for story in stories:
        if outage.source_is_down:
            story.write()
    # Those that recover go first, so that by the time we look at an aborted one it could have recovered too.
    for story in sorted(stories, key=lambda story: bool(story.aborted)):
        story.note_mending()
    for story in stories:
        story.resume()
    for story in stories:
        story.note_recovery()
    return {story.graph.name: story for story in stories}


def _captures(status):
    return all(states(status)[name] == "Healthy" for name in ("capture", *EDGES[:2]))
