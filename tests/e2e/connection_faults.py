"""The outages: servers that really stop, and topics, slots and publications that an admin removes and recreates."""

from contextlib import suppress

import psycopg
from confluent_kafka.admin import NewTopic

from headrace_lab import wait_until
from tests.e2e.outages import Outage

SOURCE_EDGES = ["source-capture"]
QUEUE_EDGES = ["capture-queue", "queue-applier/copy"]
TARGET_EDGES = ["applier-target/copy"]


def stopped(server, edges):
    return Outage(edges, lambda _: server.stop(), lambda _: server.start(), source_is_down=edges == SOURCE_EDGES)


def topics_deleted(kafka):
    admin = kafka.admin_client()

    def topics(graphs):
        return [names[key] for names in map(_names, graphs) for key in ("topic", "errorTopic", "controlTopic")]

    def delete(graphs):
        doomed = topics(graphs)
        for deletion in admin.delete_topics(doomed).values():
            deletion.result()
        wait_until(lambda: not admin.list_topics(timeout=30).topics.keys() & doomed, "the topics to go")

    def create(graphs):
        # The control topic holds nothing of worth, and is capture's to make again.
        wanted = [NewTopic(name, 1, 1) for name in topics(graphs) if not name.endswith("-control")]
        for creation in admin.create_topics(wanted).values():
            creation.result()

    return Outage(QUEUE_EDGES, delete, create)


def slot_dropped():
    def drop(graph, slot):
        holder = f"FROM pg_replication_slots WHERE slot_name = '{slot}'"

        def is_dropped():
            # Only an idle slot can be dropped, and a retrying capture may be quicker to take it back.
            with suppress(psycopg.errors.ObjectInUse):
                return graph.source.admin(
                    f"SELECT pg_terminate_backend(active_pid, 10000) {holder}",
                    f"SELECT pg_drop_replication_slot('{slot}')",
                )

        wait_until(is_dropped, f"slot {slot} to be dropped")

    def create(graph, slot):
        graph.source.admin(f"SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')")

    return Outage(SOURCE_EDGES, _for_each("slot", drop), _for_each("slot", create))


def publication_dropped():
    return Outage(
        SOURCE_EDGES,
        _for_each("publication", lambda graph, name: graph.source.admin(f"DROP PUBLICATION {name}")),
        _for_each("publication", lambda graph, name: graph.source(f"CREATE PUBLICATION {name} FOR TABLE items")),
    )


def _for_each(key, action):
    def act(graphs):
        for graph in graphs:
            action(graph, _names(graph)[key])

    return act


def _names(graph):
    return graph.space.get("replicationgraph", graph.name)["status"]["names"]
