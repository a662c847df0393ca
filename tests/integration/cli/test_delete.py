"""`headrace delete` ends a local graph as deleting it in a cluster would."""

import shutil
import subprocess

import pytest

SLOTS = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
PUBLICATIONS = "SELECT pubname FROM pg_publication"


@pytest.fixture
def running(pipeline):
    pipeline.both("CREATE TABLE items (id int PRIMARY KEY)")
    pipeline.source("INSERT INTO items VALUES (1)")
    pipeline.secrets["source"]["superuser"] = "unused"
    pipeline.start()
    pipeline.await_equal()
    return pipeline


def on_source(pipeline):
    return pipeline.source.admin(SLOTS), pipeline.source.admin(PUBLICATIONS)


def state(pipeline):
    return pipeline.folder / ".headrace" / f"default.{pipeline.name}"


def answer(pipeline, text):
    command = ["headrace", "delete", "-f", pipeline.manifest]
    return subprocess.run(command, input=text, capture_output=True, text=True).returncode


def test_it_asks_and_then_drops_slot_publications_and_state(running):
    before = on_source(running)
    assert [path.name for path in state(running).glob("secrets/capture/*/*")] == ["uri"]
    assert "stop its `headrace run` first" in running.cli("delete", "--yes", expect=1)
    running.stop()
    assert (answer(running, "n\n"), answer(running, "")) == (1, 2)
    assert on_source(running) == before and all(before)

    assert answer(running, "y\n") == 0
    assert on_source(running) == ([], [])
    assert running.target("SELECT id FROM items") == [(1,)]
    assert not state(running).exists()
    assert "has no state" in running.cli("delete", "--yes", expect=1)


def test_retain_keeps_the_slot(running):
    before = on_source(running)
    running.stop()
    running.spec["deletionPolicy"] = "Retain"
    running.write_manifest()
    assert "holds WAL until you drop it" in running.cli("delete", "--yes")
    assert on_source(running) == before
    assert not state(running).exists()


def test_an_admins_slot_stays(pipeline):
    name = f"admins_{pipeline.name}"
    pipeline.both("CREATE TABLE items (id int PRIMARY KEY)")
    pipeline.source.admin("CREATE PUBLICATION admins FOR TABLE items WITH (publish_via_partition_root)")
    pipeline.source.admin(f"SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')")
    pipeline.spec["source"] |= {"slot": {"name": name}, "publication": {"name": "admins", "managed": False}}
    pipeline.start()
    pipeline.stop()
    assert "nothing was dropped" in pipeline.cli("delete", "--yes")
    assert on_source(pipeline) == ([(name,)], [("admins",)])


def test_without_the_source_the_state_is_kept_for_another_try(running):
    running.stop()
    secret = running.secrets.pop("source")
    running.write_manifest()
    assert "may still hold WAL" in running.cli("delete", "--yes", expect=1)
    running.secrets["source"] = secret
    running.write_manifest()
    running.cli("delete", "--yes")
    assert on_source(running) == ([], [])


def test_a_slot_that_the_same_graph_reads_elsewhere_stays(running, tmp_path):
    before = on_source(running)
    former = shutil.copytree(running.folder, tmp_path / "former")
    done = subprocess.run(["headrace", "delete", "--yes", "-f", former / "graph.yaml"], capture_output=True, text=True)
    assert done.returncode == 1 and "is being read from elsewhere" in done.stderr
    assert on_source(running) == before
