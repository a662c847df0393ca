"""Tables that `verify --repair` compares, of which a few rows differ."""

from dataclasses import replace

from headrace_bench.core_workloads import COPY
from headrace_bench.workload import Workload

VERIFY = (
    replace(
        COPY,
        name="verify-rows",
        summary="verify --repair of 10M rows, of which 10 differ",
        method="verify",
        damage="UPDATE accounts SET balance = -1 WHERE id IN (SELECT generate_series(7, {rows}, {rows} / 10))",
        peers=(),
    ),
    Workload(
        "verify-tables",
        "verify --repair of 1,000 tables of 100 rows, of which one differs",
        setup="""
            DO $$ BEGIN FOR n IN 1..{rows} / 100 LOOP
                EXECUTE format('CREATE TABLE %I (id int PRIMARY KEY, label text)', 't' || n);
                EXECUTE format('INSERT INTO %I SELECT n, md5(n::text) FROM generate_series(1, 100) n', 't' || n);
            END LOOP; END $$""",
        rows=100_000,
        method="verify",
        damage="DELETE FROM t1 WHERE id = 7",
        peers=(),
    ),
)
