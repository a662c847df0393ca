"""Ordinary work takes the quick paths, which give the same rows as the slow ones and so can be lost unnoticed."""

APPLIED, VERIFIED = "headrace_applied_changes_total", "headrace_verified_rows_total"
ROWS = "SELECT g, 1 FROM generate_series({}, {}) g"


def counts(pipeline, metric, quick):
    return pipeline.metric(metric, path=quick), pipeline.metric(metric, path="row_by_row")


def await_counted(pipeline, metric, quick, before, more):
    """Returns how many more took the quick path, and how many went row by row."""

    def added():
        return tuple(now - then for now, then in zip(counts(pipeline, metric, quick), before, strict=True))

    pipeline.until(lambda: sum(added()) >= more, explain=lambda: f"{metric} rose by {added()}, not by {more}")
    return added()


def test_clean_changes_go_in_bulk_and_a_unique_swap_row_by_row(pipeline):
    tables = {
        "keyed": "(id int PRIMARY KEY, v int)",
        "referring": "(id int PRIMARY KEY, v int REFERENCES parent)",
        "partitioned": "(id int PRIMARY KEY, v int) PARTITION BY HASH (id)",
        "citext_keyed": "(id citext PRIMARY KEY, v int)",
        "numeric_keyed": "(id numeric PRIMARY KEY, v int)",
        "keyless": "(id int, v int REFERENCES parent)",
    }
    pipeline.both(
        "CREATE EXTENSION citext; CREATE TABLE parent (id int PRIMARY KEY, u int UNIQUE)",
        *(f"CREATE TABLE {table} {columns}" for table, columns in tables.items()),
        *(f"CREATE TABLE part_{n} PARTITION OF partitioned FOR VALUES WITH (MODULUS 2, REMAINDER {n})" for n in (0, 1)),
        "ALTER TABLE keyless REPLICA IDENTITY FULL",
    )
    pipeline.source(
        "INSERT INTO parent VALUES (1, 1), (2, 2)", *(f"INSERT INTO {it} {ROWS.format(1, 20)}" for it in tables)
    )
    pipeline.start()
    copied = 2 + 20 * len(tables)
    assert await_counted(pipeline, APPLIED, "bulk", (0, 0), copied) == (copied, 0)

    taken = {}
    for table in tables:
        before = counts(pipeline, APPLIED, "bulk")
        pipeline.source(
            f"INSERT INTO {table} {ROWS.format(21, 30)}; UPDATE {table} SET v = 2 WHERE id::int <= 10;"
            f" DELETE FROM {table} WHERE id::int BETWEEN 11 AND 20"
        )
        taken[table] = await_counted(pipeline, APPLIED, "bulk", before, 30)
    assert taken == dict.fromkeys(tables, (30, 0))

    before = counts(pipeline, APPLIED, "bulk")
    pipeline.source("; ".join(f"UPDATE parent SET u = {u} WHERE id = {key}" for key, u in ((1, 0), (2, 1), (1, 2))))
    assert await_counted(pipeline, APPLIED, "bulk", before, 3) == (0, 3)
    pipeline.await_equal()


def test_verify_compares_an_equal_unmapped_table_by_digest_alone(pipeline):
    def verify(table):
        before = counts(pipeline, VERIFIED, "digest")
        pipeline.cli("verify", "--table", table)
        return await_counted(pipeline, VERIFIED, "digest", before, 20)

    tables = ("plain", "mapped")
    pipeline.both(*(f"CREATE TABLE {it} (id int PRIMARY KEY, v int)" for it in tables))
    pipeline.source(*(f"INSERT INTO {it} {ROWS.format(1, 20)}" for it in tables))
    pipeline.spec["targets"][0]["mappings"] = [{"table": "mapped", "columns": [{"name": "v", "formula": "value + 1"}]}]
    pipeline.start()
    assert verify("plain") == (20, 0)
    assert verify("mapped") == (0, 20)
