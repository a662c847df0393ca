"""Work whose cost could grow faster than its size. Each is a function from a size to a workload."""

from collections.abc import Callable
from dataclasses import dataclass

from headrace_bench.workload import Variant, Workload

# Publishing or analyzing 50,000 tables locks them all at once.
GROWTH_SETTINGS = {"max_locks_per_transaction": "1024"}
TABLES_PER_TRANSACTION = 500
PARENTS = "CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1);"


@dataclass(frozen=True)
class Growth:
    name: str
    summary: str
    unit: str
    size: int
    at: Callable[[int], Workload]


def _keyless_updates(rows: int, rounds: int) -> Workload:
    return Workload(
        "keyless-updates",
        f"{rounds:,} updates of all {rows:,} rows",
        setup=f"""{PARENTS}
            CREATE TABLE children (parent int REFERENCES parents, v int, filler text);
            ALTER TABLE children REPLICA IDENTITY FULL;
            INSERT INTO children SELECT 1, 0, repeat(md5(n::text), 32) FROM generate_series(1, {{rows}}) n""",
        transaction=f"FOR round IN 1..{rounds} LOOP UPDATE children SET v = v + 1; END LOOP;",
        changes_per_transaction=rows * rounds,
        transactions=1,
        rows=rows,
    )


def _orphans(count: int) -> Workload:
    skipping = Variant(
        target_setup="ALTER TABLE children ADD FOREIGN KEY (parent) REFERENCES parents",
        skips="FK",
        skipped_share=count / (count + 1),
        expected={"children": "SELECT * FROM children WHERE parent = 1"},
    )
    return Workload(
        "orphans",
        f"{count:,} orphans and one update",
        setup=f"""{PARENTS}
            CREATE TABLE children (id bigint PRIMARY KEY, parent int, v int);
            INSERT INTO children VALUES (0, 1, 0)""",
        transaction=f"""
            INSERT INTO children SELECT n, 404, 0 FROM generate_series((i - 1) * {count} + 1, i * {count}) n;
            UPDATE children SET v = v + 1 WHERE id = 0;""",
        changes_per_transaction=count + 1,
        transactions=1,
        variants=(skipping,),
    )


def _quiet_tables(count: int) -> Workload:
    # With no index and no TOAST table, each is one empty file.
    create = "CREATE TABLE t{0} (n bigint); ALTER TABLE t{0} REPLICA IDENTITY FULL;".format
    starts = range(0, count, TABLES_PER_TRANSACTION)
    return Workload(
        "quiet-tables",
        f"{count:,} tables",
        setup="CREATE SCHEMA unpublished; CREATE TABLE unpublished.scratch (n int)",
        further_setup=["".join(map(create, range(at, min(at + TABLES_PER_TRANSACTION, count)))) for at in starts],
        transaction=f"EXECUTE format('INSERT INTO %I VALUES ($1)', 't' || i * 7919 % {count}) USING i;",
        transactions=100,
        method="churn",
        churn="TRUNCATE unpublished.scratch",
    )


GROWTH = (
    Growth(
        "keyless-rows",
        "30 updates, in one transaction, of each 1 kB row of a keyless table with a foreign key",
        "rows",
        50,
        lambda rows: _keyless_updates(rows, 30),
    ),
    Growth(
        "keyless-rounds", "the same, with 50 rows and more updates", "rounds", 30, lambda it: _keyless_updates(50, it)
    ),
    Growth(
        "orphans",
        "children of a missing parent and one update in a transaction, under CONTINUE",
        "rows",
        1000,
        _orphans,
    ),
    Growth(
        "quiet-tables", "idle tables, while an unpublished one is truncated each second", "tables", 5000, _quiet_tables
    ),
)
