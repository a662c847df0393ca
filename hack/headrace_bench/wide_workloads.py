"""Awkward shapes of data. Run them with --scale 10 too: time and memory should grow no faster than the work."""

from dataclasses import replace

from headrace_bench.core_workloads import TPCB
from headrace_bench.workload import Workload

_COLUMNS = ", ".join(f"c{number} {'text' if number % 2 else 'bigint'}" for number in range(1, 200))
_VALUES = ", ".join(f"'v' || n + {number}" if number % 2 else f"n * {number}" for number in range(1, 200))

WIDE_ROWS = Workload(
    "wide-rows",
    "inserts and updates of rows with 200 columns",
    setup=f"CREATE TABLE wide (id bigint PRIMARY KEY, {_COLUMNS})",
    transaction=f"""
        INSERT INTO wide SELECT n, {_VALUES} FROM generate_series(i * 50 - 49, i * 50) n;
        UPDATE wide SET c2 = c2 + 1 WHERE id BETWEEN i * 25 - 24 AND i * 25;""",
    changes_per_transaction=75,
    transactions=300,
)

LARGE_VALUES = Workload(
    "large-values",
    "inserts of 100 kB of random hexadecimal digits",
    # The text comes from a stored pool, since hashing 100 kB for each row would take longer than the drain.
    setup="""
        CREATE TABLE documents (id bigint PRIMARY KEY, body text);
        CREATE TABLE pool (id int PRIMARY KEY, body text);
        INSERT INTO pool SELECT n / 3125, string_agg(md5(n::text), '' ORDER BY n)
        FROM generate_series(0, 3125 * 200 - 1) n GROUP BY 1""",
    transaction="INSERT INTO documents SELECT i, body FROM pool WHERE id = i % 200;",
    transactions=1000,
)

MANY_TABLES = Workload(
    "many-tables",
    "inserts and updates spread over 1,000 tables",
    setup="""
        DO $$ BEGIN FOR n IN 0..999 LOOP
            EXECUTE format('CREATE TABLE %I (id bigint PRIMARY KEY, counter int, label varchar(32))', 't' || n);
        END LOOP; END $$""",
    transaction="""
        EXECUTE format('INSERT INTO %I SELECT n, 0, md5(n::text) FROM generate_series($1 * 4, $1 * 4 + 3) n',
                       't' || i % 1000) USING i;
        EXECUTE format('UPDATE %I SET counter = 1 WHERE id = $1 * 4', 't' || i % 1000) USING i;""",
    changes_per_transaction=5,
    transactions=20_000,
)

KEYLESS = Workload(
    "keyless",
    "inserts, updates and deletes on a table with no key or index",
    setup="""
        CREATE TABLE readings (serial bigint, value int, label text);
        ALTER TABLE readings REPLICA IDENTITY FULL;
        INSERT INTO readings SELECT n, 0, md5(n::text) FROM generate_series(1, {rows}) n""",
    transaction="""
        INSERT INTO readings SELECT n, 0, md5(n::text) FROM generate_series({rows} + i * 50 - 49, {rows} + i * 50) n;
        UPDATE readings SET value = value + 1 WHERE serial - {rows} / 2 BETWEEN i * 50 - 49 AND i * 50;
        DELETE FROM readings WHERE serial BETWEEN i * 50 - 49 AND i * 50;""",
    changes_per_transaction=150,
    transactions=40,
    rows=10_000,
)

COMPOSITE_KEYS = Workload(
    "composite-keys",
    "one-row updates by a key of three columns",
    setup="""
        CREATE TABLE stock (region text, shop int, item bigint, amount int);
        INSERT INTO stock SELECT 'region-' || n % 7, n % 100, n, 0 FROM generate_series(1, {rows}) n;
        ALTER TABLE stock ADD PRIMARY KEY (region, shop, item)""",
    transaction="""
        k := 1 + floor(random() * {rows});
        UPDATE stock SET amount = amount + 1 WHERE region = 'region-' || k % 7 AND shop = k % 100 AND item = k;""",
    transactions=80_000,
    rows=300_000,
)

TEXT_KEYS = Workload(
    "text-keys",
    "one-row updates by a text key",
    setup="""
        CREATE TABLE visits (token text, hits int);
        INSERT INTO visits SELECT md5(n::text), 0 FROM generate_series(1, {rows}) n;
        ALTER TABLE visits ADD PRIMARY KEY (token)""",
    transaction="k := 1 + floor(random() * {rows}); UPDATE visits SET hits = hits + 1 WHERE token = md5(k::text);",
    transactions=80_000,
    rows=300_000,
)

DISTANT = replace(
    TPCB,
    name="distant",
    summary="TPC-B with 5 ms added to each round trip to the target (for a subscription, from it to the source)",
    transactions=40_000,
    rows=300_000,
    peers=("native",),
    delay_seconds=0.005,
)

WIDE = (WIDE_ROWS, LARGE_VALUES, MANY_TABLES, KEYLESS, COMPOSITE_KEYS, TEXT_KEYS, DISTANT)
