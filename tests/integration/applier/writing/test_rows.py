"""Every kind of row finds its place: large values, each replica identity, and tables with no key."""

import pytest

from tests.support.row_by_row import ONE_BY_ONE

DOC = "CREATE TABLE doc (id int PRIMARY KEY, n int, big text); ALTER TABLE doc ALTER big SET STORAGE EXTERNAL"
BIG = "repeat('x', 9000)"
# A trigger that fires in replica mode sends every vector of a batch through the server-side loop.


@pytest.fixture(params=["in sets", "one by one"])
def replicate(request, pipeline):
    """Starts the graph, and gives a function that sends statements as one batch and waits for the target to agree."""

    def start():
        if request.param == "one by one":
            pipeline.target(ONE_BY_ONE)
        pipeline.start()
        return batch

    def batch(*statements):
        with pipeline.one_batch():
            pipeline.source(*statements)
        pipeline.await_equal()

    return start


def test_large_values_that_an_update_leaves_alone_survive(pipeline, replicate):
    pipeline.both(DOC, DOC.replace("doc", "whole"), "ALTER TABLE whole REPLICA IDENTITY FULL")
    pipeline.both("CREATE TABLE long (id text PRIMARY KEY, n int); ALTER TABLE long ALTER id SET STORAGE EXTERNAL")
    pipeline.source(f"INSERT INTO doc SELECT g, 0, {BIG} FROM generate_series(2, 5) g; INSERT INTO whole TABLE doc")
    batch = replicate()
    batch(
        f"INSERT INTO doc VALUES (1, 0, {BIG})",
        "UPDATE doc SET big = repeat('y', 9000) WHERE id = 2",
        "UPDATE doc SET big = NULL WHERE id = 3",
        "UPDATE doc SET n = 1",
        "UPDATE doc SET n = 2 WHERE id > 3",
        "UPDATE whole SET n = 2",
        "INSERT INTO long VALUES (repeat('k', 2500), 0)",
    )
    batch(
        "UPDATE doc SET id = 20 WHERE id = 1",
        "UPDATE doc SET id = 30 WHERE id = 20",
        "INSERT INTO doc VALUES (1, 9, 'new')",
        "UPDATE long SET n = 1",
    )
    assert pipeline.conflicts() == []


def test_rows_are_found_under_every_replica_identity(pipeline, replicate):
    pipeline.both(
        "CREATE TABLE bag (a int, b int, j json, p point); ALTER TABLE bag REPLICA IDENTITY FULL",
        "CREATE TABLE coded (id int PRIMARY KEY, code text NOT NULL UNIQUE)",
        "ALTER TABLE coded REPLICA IDENTITY USING INDEX coded_code_key",
        "CREATE TABLE swap (id int PRIMARY KEY DEFERRABLE, v text); ALTER TABLE swap REPLICA IDENTITY FULL",
        "CREATE TABLE pair (a text, b int, u int UNIQUE, PRIMARY KEY (a, b))",
        "CREATE TABLE serial (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v int, twice int GENERATED"
        " ALWAYS AS (v * 2) STORED)",
        "CREATE TABLE nothing (); ALTER TABLE nothing REPLICA IDENTITY FULL",
    )
    pipeline.source(
        "CREATE TABLE spread (a int); ALTER TABLE spread REPLICA IDENTITY FULL",
        "CREATE TABLE loose (id int PRIMARY KEY, v int)",
    )
    pipeline.target(
        "CREATE TABLE spread (a int) PARTITION BY LIST (a); CREATE TABLE seven PARTITION OF spread FOR VALUES IN (7)",
        "CREATE TABLE others PARTITION OF spread DEFAULT; CREATE TABLE loose (id int, v int)",
    )
    pipeline.source("INSERT INTO nothing DEFAULT VALUES; INSERT INTO serial (v) VALUES (0)")
    batch = replicate()
    batch(
        "INSERT INTO bag VALUES (1, NULL, '{}', '(1,2)'), (7, 7, NULL, NULL), (7, 7, NULL, NULL), (7, 7, NULL, NULL)",
        "INSERT INTO spread VALUES (8), (7), (7), (7); INSERT INTO loose VALUES (1, 1), (2, 2)",
        "INSERT INTO coded VALUES (1, 'a'), (5, 'b'); INSERT INTO swap VALUES (1, 'a'), (2, 'b')",
        "INSERT INTO pair VALUES ('x', 1, 10), ('x', 2, 20); INSERT INTO serial (v) VALUES (1)",
        "INSERT INTO nothing DEFAULT VALUES",
    )
    batch(
        "UPDATE bag SET a = 2 WHERE a = 1; DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag WHERE a = 7)",
        "DELETE FROM spread WHERE ctid = (SELECT min(ctid) FROM spread WHERE a = 7);"
        " UPDATE loose SET v = 5 WHERE id = 1",
        "UPDATE coded SET id = 2 WHERE id = 1; UPDATE swap SET id = 3 - id; UPDATE serial SET v = 2",
        "UPDATE pair SET u = 0 WHERE b = 1",
        "UPDATE pair SET u = 10 WHERE b = 2",
        "UPDATE pair SET u = 20 WHERE b = 1",
    )
    batch(
        "UPDATE serial SET id = DEFAULT; DELETE FROM coded WHERE id = 2; UPDATE spread SET a = 7",
        "DELETE FROM nothing WHERE ctid = (SELECT min(ctid) FROM nothing)",
    )
    assert pipeline.conflicts() == []
    applier = next(node for node in pipeline.status()["nodes"] if node["name"] == "applier/copy")
    assert (applier["absentUpdates"], applier["absentDeletes"]) == (0, 0)


def test_any_legal_identifier_works(pipeline, replicate):
    table = '"A.b"."Or""der %s $1 \'\\ é"'
    pipeline.both(
        'CREATE SCHEMA "A.b"',
        f'CREATE TABLE {table} ("Id" int PRIMARY KEY, "select" text UNIQUE, "%(x)s {{}}" text CHECK ("%(x)s'
        f" {{}}\" <> '%'))",
        f'CREATE TABLE "hr" (v int PRIMARY KEY, b int REFERENCES {table}, i int, o int, key text, "after"'
        " int, found int, t int, s int)",
    )
    pipeline.spec["source"] |= {"tables": [{"name": table}, {"name": "HR"}], "publication": {"name": "Mixed'Case"}}
    pipeline.spec["targets"][0]["metadataSchema"] = "Our $$ Schema"
    pipeline.source(f"INSERT INTO {table} VALUES (1, 'a', 'b')")
    batch = replicate()
    batch(f"INSERT INTO {table} VALUES (2, 'c', 'd'), (3, 'e', 'f')", "INSERT INTO hr VALUES (1, 1), (2, 2)")
    batch(
        f"""UPDATE {table} SET "select" = "select" || '!'""",
        f"UPDATE {table} SET \"%(x)s {{}}\" = 'z'",
        "UPDATE hr SET i = 1, b = 1",
    )
    batch(f'DELETE FROM {table} WHERE "Id" = 3', "DELETE FROM hr WHERE v = 2")
    pipeline.target("UPDATE hr SET t = 1")
    pipeline.cli("verify", "--repair", "--yes")
    pipeline.await_equal()
    batch(f"TRUNCATE {table} CASCADE")


def test_an_absent_row_is_inserted_only_when_the_vector_holds_all_of_it(pipeline):
    pipeline.both(DOC)
    pipeline.source(f"INSERT INTO doc VALUES (1, 0, {BIG}), (2, 0, 'small'), (3, 0, 'small')")
    pipeline.handle("skip", subtype="PK")
    pipeline.start()
    pipeline.target("DELETE FROM doc")
    pipeline.source("DELETE FROM doc WHERE id = 3; UPDATE doc SET n = 5")
    pipeline.await_rows("TABLE doc", [(2, 5, "small")])
    assert pipeline.conflicts() == [("doc", "U", "P", "C")]
    pipeline.await_status(
        lambda it: any((node.get("absentUpdates"), node.get("absentDeletes")) == (2, 1) for node in it["nodes"])
    )


def test_a_dumped_schema_runs_no_trigger_or_cascade_twice(pipeline):
    pipeline.both(
        "CREATE TABLE t (id int PRIMARY KEY, v text, boss int REFERENCES t DEFERRABLE INITIALLY DEFERRED)",
        "CREATE TABLE a_child (id int PRIMARY KEY, p int REFERENCES t ON DELETE CASCADE ON UPDATE CASCADE)",
        "CREATE TABLE audit (id serial PRIMARY KEY, what text)",
        "CREATE TABLE slot (id int PRIMARY KEY, during int4range, EXCLUDE USING gist (during WITH &&) DEFERRABLE)",
        "CREATE TABLE legacy (id int PRIMARY KEY, p int, note text)",
        "CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit (what) VALUES"
        " (TG_OP); RETURN NULL; END'",
        "CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION audit()",
    )
    pipeline.source(
        "INSERT INTO t VALUES (1, 'a', 2), (2, 'b', 1); INSERT INTO a_child VALUES (1, 1);"
        " INSERT INTO legacy VALUES (1, 404)"
    )
    pipeline.both("ALTER TABLE legacy ADD FOREIGN KEY (p) REFERENCES t NOT VALID")
    pipeline.target("CREATE TABLE only_here (id int)", "INSERT INTO only_here VALUES (1)")
    pipeline.start()
    with pipeline.one_batch():
        pipeline.source(
            "INSERT INTO t VALUES (3, 'c', 4); INSERT INTO t VALUES (4, 'd');"
            " INSERT INTO a_child VALUES (2, 3), (3, 4)",
            "INSERT INTO slot VALUES (1, '[1,2)'), (2, '[2,3)');"
            " UPDATE slot SET during = int4range(upper(during), upper(during) + 1)",
            "UPDATE t SET id = 5 WHERE id = 3; UPDATE legacy SET note = 'still an orphan'",
        )
    pipeline.await_equal()
    pipeline.source("DELETE FROM t WHERE id > 2")
    pipeline.await_equal()
    with pipeline.one_batch():
        pipeline.source("INSERT INTO t VALUES (8, 'gone')", "TRUNCATE t CASCADE", "INSERT INTO t VALUES (9, 'kept')")
    pipeline.await_equal()
    assert pipeline.conflicts() == []
    assert pipeline.target("TABLE only_here") == [(1,)]
