"""A source that cannot be replicated yet: `kubectl get` gives the cure, nothing is touched, and the cure works."""

import pytest

from headrace_lab import PostgreSQL
from tests.e2e.stage import Stage
from tests.support import manifests

pytestmark = pytest.mark.timeout(900)

FOOTPRINT = """
    SELECT slot_name::text FROM pg_replication_slots WHERE database = current_database()
    UNION ALL SELECT pubname FROM pg_publication
    UNION ALL SELECT concat_ws(' ', oid::regclass, relreplident, xmin) FROM pg_class WHERE oid >= 16384
    UNION ALL SELECT nspname FROM pg_namespace
    ORDER BY 1
"""
WRONG_PASSWORD = "wrong-word"


@pytest.fixture(scope="module")
def unfit():
    """Each graph, with its source's footprint from before the graph existed."""
    with PostgreSQL(settings={"wal_level": "replica"}) as physical, Stage() as stage:
        secret, password, privilege, unsafe = map(stage.add_items, ("secret", "password", "privilege", "unsafe"))
        stage.add_items("wal", source_server=physical)
        del secret.secrets["secret-source"]
        password.secrets["password-source"] = password.source.uri.replace(password.source.password, WRONG_PASSWORD)
        quickly = {"attempts": 900, "intervalSeconds": 1}
        password.handle("retry", "source-capture", "CONNECTION_ERROR", "RETRY", retry=quickly)
        unsafe.everywhere("CREATE TABLE keyless (note text)")
        stage.grant()
        privilege.source.admin(f"ALTER ROLE {privilege.source.role} NOREPLICATION")
        graphs = {name: (graph, graph.source.admin(FOOTPRINT)) for name, graph in stage.graphs.items()}
        stage.create()
        yield graphs


def shown(graph, footprint, reason):
    """The MESSAGE column, once the source's edge has an error for this reason."""
    graph.wait_for(lambda status: any(it.get("error", {}).get("reason") == reason for it in status.get("edges", ())))
    row = graph.printed()
    assert row["READY"] == "False"
    assert graph.source.admin(FOOTPRINT) == footprint
    return row["MESSAGE"]


def assert_starts_by_itself(graph):
    graph.wait_healthy()
    assert graph.is_equal("copy")


def mend_secret(graph):
    graph.space.apply(manifests.secret(f"{graph.name}-source", uri=graph.source.uri))


def test_a_missing_secret(unfit):
    graph, footprint = unfit["secret"]
    message = shown(graph, footprint, "SecretMissing")
    assert "Secret secret-source is missing" in message and "create it in the graph's namespace" in message
    mend_secret(graph)
    assert_starts_by_itself(graph)


def test_a_wrong_password(unfit):
    graph, footprint = unfit["password"]
    message = shown(graph, footprint, "AuthenticationFailed")
    assert "Correct the password in the Secret" in message
    assert WRONG_PASSWORD not in message + graph.space.logs(graph.name, tail=-1)
    mend_secret(graph)
    assert_starts_by_itself(graph)


def test_a_wal_level_that_is_not_logical(unfit):
    graph, footprint = unfit["wal"]
    cure = "ALTER SYSTEM SET wal_level = logical;"
    assert cure in shown(graph, footprint, "WalLevelNotLogical")
    graph.source.admin(cure)
    graph.source.server.restart()
    assert_starts_by_itself(graph)


def test_a_missing_privilege(unfit):
    graph, footprint = unfit["privilege"]
    cure = shown(graph, footprint, "PrivilegeMissing").partition("Run: ")[2].partition(";")[0]
    assert cure.startswith("ALTER ROLE") and cure.endswith(" REPLICATION")
    graph.source.admin(cure)
    assert_starts_by_itself(graph)


def test_a_table_that_is_unsafe_to_publish(unfit):
    graph, footprint = unfit["unsafe"]
    message = shown(graph, footprint, "ReplicaIdentityMissing")
    assert "public.keyless has no replica identity" in message
    # These would fail had the table been published.
    graph.source("INSERT INTO keyless VALUES ('a'), ('b')", "DELETE FROM keyless WHERE note = 'a'")
    graph.source(message.partition("Run: ")[2].partition(";")[0])
    assert_starts_by_itself(graph)
