"""An idle graph does not burden its source."""

from headrace_lab import PostgreSQL
from tests.support.one_table import prepare


def test_an_idle_graph_releases_wal_and_lets_the_source_shut_down(lab, make_pipeline):
    with PostgreSQL(lab.source.version) as server:
        graph = prepare(make_pipeline(server))
        graph.start()
        with server.connect() as elsewhere:
            elsewhere.execute("CREATE TABLE noise AS SELECT repeat('x', 1000) FROM generate_series(1, 40000)")
            [(written,)] = elsewhere.execute("SELECT pg_current_wal_lsn()")
            released = f"SELECT 1 FROM pg_replication_slots WHERE restart_lsn >= '{written}'"
            graph.until(lambda: elsewhere.execute("CHECKPOINT").execute(released).fetchall())
        server.stop()
        assert "database system is shut down" in server.daemon.log.read_text()
        graph.stop()
