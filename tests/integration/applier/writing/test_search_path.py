"""Nobody's function runs in place of one that Headrace calls, and the target's own code keeps its bare names."""

import pytest

from tests.support.traps import USERS_CODE, lay_traps


@pytest.mark.parametrize("check", ["", "CHECK (is_sound(n))"], ids=["no code of its own", "a check with bare names"])
def test_every_path_of_the_applier_works_among_traps(pipeline, check):
    def write(first):
        for change in (
            f"INSERT INTO $t SELECT g, 1, g, 0.5 FROM generate_series({first}, {first + 9}) g",
            f"UPDATE $t SET n = 2 WHERE id = {first}; DELETE FROM $t WHERE id = {first + 1}",
            f"UPDATE $t SET n = 2 WHERE id = {first + 2}; UPDATE $t SET r = 1.5 WHERE id = {first + 2}",
            f"UPDATE $t SET id = {first + 50} WHERE id = {first + 3}",
        ):
            pipeline.source(*(change.replace("$t", it) for it in tables))
            pipeline.await_equal()

    tables = {"keyed": "int PRIMARY KEY", "numbered": "numeric PRIMARY KEY", "keyless": "int"}
    pipeline.both(USERS_CODE, "CREATE TABLE parent (id int PRIMARY KEY)")
    for table, key in tables.items():
        unique = "UNIQUE DEFERRABLE" * (table != "keyless")
        columns = f"id {key}, n int REFERENCES parent {check}, u int {unique} CHECK (u > 0), r"
        pipeline.source(f"CREATE TABLE {table} ({columns} float8)")
        pipeline.target(f"CREATE TABLE {table} ({columns} float4)")
    pipeline.source("ALTER TABLE keyless REPLICA IDENTITY FULL; INSERT INTO parent VALUES (1), (2), (3)")
    pipeline.source(*(f"INSERT INTO {it} VALUES (1, 1, 1, 0.5)" for it in tables))
    lay_traps(pipeline.target)
    pipeline.handle("skip")
    pipeline.start()
    write(100)
    assert pipeline.metric("headrace_applied_changes_total", path="bulk") > 30

    pipeline.target("DELETE FROM parent WHERE id = 3")
    pipeline.source(*(f"INSERT INTO {it} VALUES (7, 3, 7, 0.5)" for it in tables))
    pipeline.await_status(lambda it: it["skipped"] == len(tables))
    pipeline.target("INSERT INTO parent VALUES (3)")
    pipeline.cli("conflicts", "repair", "--yes")
    write(200)

    pipeline.cli("verify")
    pipeline.target(*(f"UPDATE {it} SET n = 2" for it in tables))
    pipeline.cli("verify", expect=1)
    pipeline.cli("resync", "--yes")
    write(300)
    pipeline.cli("cutover", "--target", "copy", "--yes")
    assert "XX001" not in pipeline.log()


def test_a_trigger_and_a_default_find_their_bare_names(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY)")
    pipeline.target(
        USERS_CODE,
        "ALTER TABLE t ADD sound boolean DEFAULT is_sound(1); CREATE TABLE seen (id int)",
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN INSERT INTO seen SELECT NEW.id; RETURN NEW; END'",
        "CREATE TRIGGER note AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION note()",
        "ALTER TABLE t ENABLE ALWAYS TRIGGER note",
    )
    pipeline.source("INSERT INTO t VALUES (1)")
    pipeline.start()
    pipeline.source("INSERT INTO t VALUES (2)")
    pipeline.await_rows("SELECT id, sound FROM t JOIN seen USING (id) ORDER BY id", [(1, True), (2, True)])
