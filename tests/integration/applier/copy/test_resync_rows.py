"""A resync or a comparison accounts for each row of the target, once."""


def test_a_row_stays_when_the_one_that_would_replace_it_is_skipped(pipeline):
    def rows():
        return {it: pipeline.target(f"TABLE {it} ORDER BY id") for it in constraints}

    constraints = {"checked": "CHECK (n < 100)", "referring": "FOREIGN KEY (n) REFERENCES known", "once": "UNIQUE (n)"}
    pipeline.target("CREATE TABLE known (n int PRIMARY KEY); INSERT INTO known VALUES (1), (2), (3), (50)")
    for table, constraint in constraints.items():
        pipeline.both(f"CREATE TABLE {table} (id int PRIMARY KEY, n int)")
        pipeline.target(f"ALTER TABLE {table} ADD {constraint}")
        pipeline.source(f"INSERT INTO {table} VALUES (1, 1), (2, 2), (3, 3)")
    pipeline.handle("skip")
    pipeline.start()
    before = rows()
    pipeline.source(
        "UPDATE checked SET n = 101 WHERE id = 1",
        "UPDATE referring SET n = 101 WHERE id = 1",
        "UPDATE once SET n = 3 WHERE id = 1",
    )
    pipeline.await_status(lambda it: it["skipped"] == len(constraints))
    pipeline.target(*(f"UPDATE {it} SET n = 50 WHERE id = 2" for it in constraints))
    pipeline.cli("resync", "--yes")
    for table in constraints:
        pipeline.await_rows(f"SELECT n FROM {table} WHERE id = 2", [(2,)])
    assert rows() == before
    assert pipeline.target.admin("SELECT row_data ->> 'id' FROM grdl.displaced_rows") == [("2",)] * len(constraints)

    pipeline.cli("verify", "--repair", "--yes", expect=1)
    assert rows() == before
    pipeline.await_sync("False")


def test_a_row_held_twice_under_the_targets_own_key_is_one_extra_row(pipeline):
    pipeline.source("CREATE TABLE t (id int PRIMARY KEY, v text)", "INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    pipeline.target("CREATE TABLE t (id int, v text, own serial PRIMARY KEY)")
    pipeline.start()
    pipeline.target("INSERT INTO t VALUES (1, 'a')")
    [found] = pipeline.cli_json("verify", expect=1)
    assert [(it["key"], it["kind"]) for it in found["sample"]] == [({"id": "1"}, "extra")]
    pipeline.cli("resync", "--yes")
    pipeline.await_rows("SELECT id, v FROM t ORDER BY id", [(1, "a"), (2, "b")])
