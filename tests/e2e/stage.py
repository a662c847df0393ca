"""Graphs on real pods, each with databases of its own. Those of one stage start together, to share the wait."""

import json
import re
import uuid

from headrace_lab import current_lab, wait_until
from headrace_lab.cluster.product import NAMESPACE
from headrace_lab.kubectl import Kubectl
from tests.e2e.records import kafka_records
from tests.support import manifests
from tests.support.databases import Database
from tests.support.namespace import Namespace
from tests.support.pipeline import CONFLICTS

MARKER = "row-value-7f3a9c"
"""Planted in every row, so that a leak of any row can be searched for."""
OPERATOR = "app.kubernetes.io/component=operator"
SYSTEM = Kubectl(NAMESPACE)
ITEMS = f"CREATE TABLE items (id int PRIMARY KEY, code text, amount int, parent int, note text DEFAULT '{MARKER}')"
# Dozens of pods share one small node.
_SMALL = {"resources": {"requests": {"cpu": "20m", "memory": "32Mi"}}}
_PATIENCE = 200


class Graph:
    """Edit `spec`, `secrets` and the databases, and add handlers, before the stage starts."""

    def __init__(self, space, name, targets, source_server):
        self.space, self.name, self.lab = space, name, current_lab()
        self.source = Database(source_server or self.lab.source, "source")
        self.targets = {target: Database(self.lab.target, "target") for target in targets}
        self.secrets = {f"{name}-{role}": it.uri for role, it in {"source": self.source, **self.targets}.items()}
        self.handlers = {}
        self.spec = manifests.graph(
            source={"connection": manifests.connection(f"{name}-source")},
            queue={"bootstrapServers": self.lab.kafka.address},
            targets=[manifests.target(target, f"{name}-{target}") for target in targets],
            pods=_SMALL,
        )["spec"]

    @property
    def databases(self):
        return [self.source, *self.targets.values()]

    def everywhere(self, *statements):
        for database in self.databases:
            database(*statements)

    def target_spec(self, target):
        return next(it for it in self.spec["targets"] if it["name"] == target)

    def handle(self, name, edge, type, action, **spec):
        """The handler is named `<graph>-<name>`. Returns its manifest."""
        spec |= {"graph": self.name, "edge": edge, "type": type, "action": action}
        self.handlers[name] = manifests.handler(f"{self.name}-{name}", **spec)
        return self.handlers[name]

    def insert(self, *ids, **columns):
        """One transaction. `columns` are SQL expressions over `id`."""
        columns = {"code": "note || id"} | columns
        rows = f"unnest(ARRAY{list(ids)}) id, (VALUES ('{MARKER}')) marker(note)"
        self.source(
            f"INSERT INTO items (id, {', '.join(columns)}) SELECT id, {', '.join(columns.values())} FROM {rows}"
        )

    def resume(self, target=None):
        annotation = f"headrace.dev/resume.{target}" if target else "headrace.dev/resume"
        self.space("annotate", "--overwrite", "replicationgraph", self.name, f"{annotation}={uuid.uuid4().hex}")

    def wait_for(self, wanted):
        return self.space.wait_for(wanted, self.name, _PATIENCE)

    def wait_states(self, unhealthy):
        """Waits until these nodes and edges are in these states, and every other one is Healthy."""
        return self.wait_for(lambda status: status.get("nodes") and manifests.unhealthy(status) == unhealthy)

    def wait_healthy(self):
        return self.wait_for(lambda status: status["state"] == "Healthy")

    def ids(self, target):
        return [id for (id,) in self.targets[target].admin("SELECT id FROM items ORDER BY id")]

    def wait_row(self, id, *targets):
        wait_until(lambda: all(id in self.ids(it) for it in targets or self.targets), f"row {id} of {self.name}")

    def is_equal(self, target):
        tables = self.source.tables()
        return self.targets[target].digests(tables) == self.source.digests(tables)

    def conflicts(self, target, columns="(vector_data->'new'->>'id')::int, opcode, error_code, error_handle_action"):
        return self.targets[target].admin(f"SELECT {columns} FROM {CONFLICTS} ORDER BY gradely_id, change_vector_seq")

    def records(self, target=None, suffix="-error"):
        """Those of one applier, of capture if `target` is empty, or of all."""
        found = kafka_records(self.lab.kafka, f"{self.space.namespace}.{self.name}{suffix}")
        return [record for record in found if target in (None, record.headers["target"])]

    def events(self):
        selector = f"--field-selector=involvedObject.kind=ReplicationGraph,involvedObject.name={self.name}"
        return json.loads(self.space("get", "events", selector, "--output=json"))["items"]

    def wait_event(self, reason, *texts, besides=()):
        def posted():
            matching = (it for it in self.events() if all(text in it["message"] for text in texts))
            return next((it for it in matching if it["reason"] == reason and it not in besides), None)

        return wait_until(posted, f"an Event {reason} of {self.name} that says {texts}", interval=0.5)

    def pod(self, module):
        (pod,) = wait_until(lambda: self.space.pods(module, self.name), f"a pod of {module}", interval=0.5)
        return pod["metadata"]["name"]

    def log(self, module):
        """The lines that the module's present pod has logged."""
        return [json.loads(line) for line in self.space("logs", self.pod(module)).splitlines()]

    def replace_pod(self, module):
        """Returns once the pod has gone and its successor is ready."""
        self.space("delete", "pod", self.pod(module))
        self.space("wait", "--for=condition=Ready", f"pod/{self.pod(module)}", f"--timeout={_PATIENCE}s")

    def printed(self):
        """The graph's row in `kubectl get replicationgraphs`, by heading."""
        headings, row = self.space("get", "replicationgraphs", self.name).splitlines()
        starts = [heading.start() for heading in re.finditer(r"\S+", headings)]
        cells = (row[start:end].strip() for start, end in zip(starts, [*starts[1:], None], strict=True))
        return dict(zip(headings.split(), cells, strict=True))


class Stage:
    """A namespace of graphs, which is gone with its pods and databases when the block ends."""

    def __init__(self):
        self.space = Namespace.create()
        self.graphs = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.space.discard()
        # A capture that still ran would take its slot back before it could be dropped.
        wait_until(lambda: not self.space.items("pods"), "the stage's pods to go", _PATIENCE, interval=1)
        for graph in self.graphs.values():
            for database in graph.databases:
                database.drop()

    def add(self, name, targets=("copy",), source_server=None):
        self.graphs[name] = Graph(self.space, name, targets, source_server)
        return self.graphs[name]

    def add_items(self, name, targets=("copy",), source_server=None):
        """A graph of the table `items`, whose row 1 is there to be copied."""
        graph = self.add(name, targets, source_server)
        graph.everywhere(ITEMS)
        graph.insert(1)
        return graph

    def grant(self):
        for graph in self.graphs.values():
            for database in graph.databases:
                database.grant()

    def create(self):
        """Handlers come first, so that no pod has to be replaced for them."""
        graphs = self.graphs.values()
        self.space.apply(
            *(manifests.secret(name, uri=uri) for graph in graphs for name, uri in graph.secrets.items()),
            *(handler for graph in graphs for handler in graph.handlers.values()),
            *(manifests.graph(graph.name) | {"spec": graph.spec} for graph in graphs),
        )

    def start(self):
        self.grant()
        self.create()
        for graph in self.graphs.values():
            graph.wait_healthy()

    def published(self):
        """All that someone can read who may not read the databases, the topics or the Secrets."""
        objects = self.space("get", "replicationgraphs,errorhandlers,events,configmaps", "--output=json")
        modules = self.space("logs", "--selector=headrace.dev/graph", "--tail=-1")
        return objects + modules + SYSTEM("logs", f"--selector={OPERATOR}", "--tail=-1")


def replace_operator():
    SYSTEM("delete", "pod", f"--selector={OPERATOR}")
    wait_operator()


def wait_operator():
    def is_ready():
        statuses = [it for pod in SYSTEM.items("pods", OPERATOR) for it in pod["status"].get("containerStatuses", ())]
        return [it["ready"] for it in statuses] == [True]

    wait_until(is_ready, "the operator to be ready", _PATIENCE, interval=0.5)


def edge(status, name):
    return next(it for it in status["edges"] if it["name"] == name)


def error_on(status, name, *fields):
    return tuple(edge(status, name)["error"].get(field) for field in fields)
