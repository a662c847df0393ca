"""These tests run under `hack/lab --cluster`: the shipped chart, real pods and real servers.

Every kubectl call names the lab's context, so no other cluster can be reached by mistake.
"""

import uuid
from collections.abc import Callable, Iterator

import pytest

from headrace_lab import Lab, PostgreSQL, current_lab
from tests.e2e.databases import Database
from tests.support.manifests import Object, graph, secret
from tests.support.namespace import Namespace


@pytest.fixture
def lab() -> Iterator[Lab]:
    """The servers. Those that a test has stopped are started again after it."""
    servers = current_lab()
    yield servers
    servers.start()


@pytest.fixture
def kube() -> Iterator[Namespace]:
    """A fresh namespace that enforces the restricted Pod Security level."""
    space = Namespace.create()
    yield space
    space.discard()


@pytest.fixture
def database(lab: Lab, kube: Namespace) -> Iterator[Callable[[PostgreSQL, str], Database]]:
    """Makes an empty database on a server, and a Secret of the given name with its URI."""
    made: list[Database] = []

    def make(server: PostgreSQL, secret_name: str) -> Database:
        made.append(Database.create(server, f"{secret_name.replace('-', '_')}_{uuid.uuid4().hex[:8]}"))
        kube.apply(secret(secret_name, uri=made[-1].uri))
        return made[-1]

    yield make
    kube.discard()
    lab.start()
    for each in made:
        each.drop()


@pytest.fixture
def source(lab: Lab, database: Callable[[PostgreSQL, str], Database]) -> Database:
    return database(lab.source, "source")


@pytest.fixture
def target(lab: Lab, database: Callable[[PostgreSQL, str], Database]) -> Database:
    return database(lab.target, "target")


@pytest.fixture
def shop(lab: Lab, source: Database, target: Database) -> Object:
    """The manifest, not yet applied, of graph `shop`: public.* from `source` to `target`, as the target `copy`."""
    return graph(queue={"bootstrapServers": lab.kafka.address})


@pytest.fixture
def running(kube: Namespace, shop: Object, source: Database, target: Database) -> Object:
    """The status of `shop`, once it is Ready with the table orders (id, note) and its one row."""
    for each in (source, target):
        each.run("CREATE TABLE orders (id int PRIMARY KEY, note text)")
    source.run("INSERT INTO orders VALUES (1, 'copied')")
    kube.apply(shop)
    return kube.wait_state("Healthy")
