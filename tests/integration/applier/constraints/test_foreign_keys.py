"""Foreign keys on the target refuse what PostgreSQL would refuse, and nothing else."""

from headrace_lab import PostgreSQL

PARENT = "CREATE TABLE parent (id int PRIMARY KEY, u int UNIQUE)"
CHILD = "CREATE TABLE child (id int PRIMARY KEY, parent int, u int UNIQUE)"
REFERENCE = "ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES parent"


def test_a_child_that_is_truncated_with_its_parent_is_no_orphan(pipeline):
    pipeline.both(PARENT, CHILD, REFERENCE)
    pipeline.start()
    pipeline.source("INSERT INTO parent VALUES (1, 1), (2, 2)")
    pipeline.await_equal()
    # A unique value that is handed over puts the transaction on the ordered path.
    pipeline.source(
        "UPDATE parent SET u = 3 WHERE id = 2; UPDATE parent SET u = 2 WHERE id = 1;"
        " INSERT INTO child VALUES (1, 1); TRUNCATE parent, child",
        "INSERT INTO parent VALUES (3, 3)",
    )
    pipeline.await_equal()
    assert pipeline.conflicts() == []


def test_a_parent_that_was_truncated_earlier_in_the_batch_has_no_children(pipeline):
    pipeline.both(PARENT, CHILD)
    pipeline.target(REFERENCE)
    pipeline.handle("skip")
    pipeline.start()
    with pipeline.one_batch():
        pipeline.source(
            "INSERT INTO parent VALUES (1)",
            "TRUNCATE parent, child",
            "INSERT INTO child VALUES (1, 1)",
            "INSERT INTO child VALUES (2, NULL)",
        )
    pipeline.await_rows("SELECT id FROM child WHERE id = 2", [(2,)])
    assert pipeline.target("SELECT id FROM child") == [(2,)]
    assert pipeline.conflicts() == [("child", "I", "F", "C")]


def test_a_period_key_needs_parents_that_cover_the_whole_period(make_pipeline):
    with PostgreSQL(18) as server:
        pipeline = make_pipeline(target=server)
        pipeline.both("CREATE TABLE stays (id int PRIMARY KEY, room int4range, during int4range)")
        pipeline.source("CREATE TABLE rooms (room int4range, during int4range, PRIMARY KEY (room, during))")
        pipeline.target(
            "CREATE TABLE rooms (room int4range, during int4range, PRIMARY KEY (room, during WITHOUT OVERLAPS))",
            "ALTER TABLE stays ADD FOREIGN KEY (room, PERIOD during) REFERENCES rooms",
        )
        pipeline.handle("skip")
        pipeline.start()
        pipeline.source(
            "INSERT INTO rooms VALUES ('[1,2)', '[0,10)'), ('[1,2)', '[10,20)'), ('[1,2)', '[30,40)')",
            "INSERT INTO stays VALUES (1, '[1,2)', '[5,15)')",
            "INSERT INTO stays VALUES (2, '[1,2)', '[15,35)')",
            "DELETE FROM rooms WHERE during = '[10,20)'",
            "DELETE FROM rooms WHERE during = '[30,40)'",
            "INSERT INTO stays VALUES (3, NULL, NULL)",
        )
        pipeline.await_rows("SELECT id FROM stays WHERE id = 3", [(3,)])
        assert pipeline.conflicts() == [("stays", "I", "F", "C"), ("rooms", "D", "F", "C")]
        assert pipeline.target("SELECT during::text FROM rooms ORDER BY 1") == [("[0,10)",), ("[10,20)",)]
        pipeline.stop()


def test_repeated_updates_of_keyless_children_and_many_orphans_in_one_transaction_end_right(pipeline):
    pipeline.both(
        PARENT,
        CHILD,
        "CREATE TABLE keyless (parent int REFERENCES parent, v int, filler text)",
        "ALTER TABLE keyless REPLICA IDENTITY FULL",
    )
    pipeline.target(REFERENCE)
    pipeline.source(
        "INSERT INTO parent VALUES (1); INSERT INTO child VALUES (0, 1, 0)",
        "INSERT INTO keyless SELECT 1, g % 5, repeat('x', 1000) FROM generate_series(1, 10) g",
    )
    pipeline.handle("skip")
    pipeline.start()
    pipeline.source("UPDATE keyless SET v = v + 1;" * 5)
    pipeline.await_equal()
    pipeline.source(
        "INSERT INTO child SELECT g, 404 FROM generate_series(1, 40) g;"
        " UPDATE child SET u = 1 WHERE id = 0; INSERT INTO child VALUES (41, 1)"
    )
    pipeline.await_rows("TABLE child ORDER BY id", [(0, 1, 1), (41, 1, None)])
    assert pipeline.conflicts() == [("child", "I", "F", "C")] * 40
