"""A graph of one small table, for the tests that are about something else than its rows."""

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text)"


def prepared(pipeline):
    pipeline.spec["source"] |= {"slot": {"name": pipeline.name}, "publication": {"name": pipeline.name}}
    pipeline.both(TABLE)
    pipeline.source("INSERT INTO t SELECT g, 'copied' FROM generate_series(1, 100) g")
    pipeline.retry_quickly()
    return pipeline


def write(graph):
    graph.source("INSERT INTO t SELECT max(id) + 1 FROM t", "DELETE FROM t WHERE id = (SELECT min(id) FROM t)")


def await_healed(graph):
    write(graph)
    graph.await_equal()
    graph.await_state("Healthy")
    graph.await_in_sync()


def our_slots(graph):
    return graph.source.admin(f"SELECT active FROM pg_replication_slots WHERE slot_name = '{graph.name}'")


def prepare(pipeline):
    pipeline.both(TABLE)
    pipeline.source("INSERT INTO t VALUES (1), (2)")
    pipeline.retry_quickly()
    return pipeline
