"""The workloads for which the project has goals. Each is sized for a drain of a few seconds on two cores."""

from headrace_bench.workload import Variant, Workload

BOTH_PEERS = ("native", "debezium")

# pgbench's tables and its TPC-B transaction. Run inside the server, it writes a backlog several times as fast.
# The history table is given a key, without which Debezium's sink could not write it.
TPCB = Workload(
    "tpcb",
    "pgbench's TPC-B transaction at scale 10",
    setup="""
        CREATE TABLE pgbench_branches (bid int, bbalance int, filler char(88));
        CREATE TABLE pgbench_tellers (tid int, bid int, tbalance int, filler char(84));
        CREATE TABLE pgbench_accounts (aid int, bid int, abalance int, filler char(84));
        CREATE TABLE pgbench_history (tid int, bid int, aid int, delta int, mtime timestamp, filler char(22));
        INSERT INTO pgbench_branches SELECT n, 0 FROM generate_series(1, 10) n;
        INSERT INTO pgbench_tellers SELECT n, (n - 1) / 10 + 1, 0 FROM generate_series(1, 100) n;
        INSERT INTO pgbench_accounts SELECT n, (n - 1) / 100000 + 1, 0, '' FROM generate_series(1, {rows}) n;
        ALTER TABLE pgbench_branches ADD PRIMARY KEY (bid);
        ALTER TABLE pgbench_tellers ADD PRIMARY KEY (tid);
        ALTER TABLE pgbench_accounts ADD PRIMARY KEY (aid);
        ALTER TABLE pgbench_history ADD hid bigserial PRIMARY KEY""",
    transaction="""
        DECLARE
            account int := 1 + floor(random() * {rows}); teller int := 1 + floor(random() * 100);
            branch int := 1 + floor(random() * 10); amount int := floor(random() * 10001) - 5000;
        BEGIN
            UPDATE pgbench_accounts SET abalance = abalance + amount WHERE aid = account;
            UPDATE pgbench_tellers SET tbalance = tbalance + amount WHERE tid = teller;
            UPDATE pgbench_branches SET bbalance = bbalance + amount WHERE bid = branch;
            INSERT INTO pgbench_history VALUES (teller, branch, account, amount, now());
        END;""",
    changes_per_transaction=4,
    transactions=75_000,
    rows=1_000_000,
    peers=BOTH_PEERS,
)

EVENTS = """
    CREATE TABLE events (id bigint NOT NULL, kind int NOT NULL, quantity int NOT NULL, amount numeric(12, 2),
                         country text, note text, settled boolean, happened_at timestamptz);"""
EVENTS_KEY = "ALTER TABLE events ADD PRIMARY KEY (id);"
ADD_EVENTS = """
    INSERT INTO events
    SELECT n, n % 100, n % 17, n % 100000 / 100.0, (ARRAY['de', 'fr', 'jp', 'us'])[n % 4 + 1], md5(n::text),
           n % 2 = 0, timestamptz '2025-01-01 00:00+00' + n * interval '1 second'
    FROM generate_series"""
EMPTY_EVENTS = EVENTS + EVENTS_KEY
LOADED_EVENTS = f"{EVENTS} {ADD_EVENTS}(1, {{rows}}) n; {EVENTS_KEY}"
INSERT_THOUSAND = f"{ADD_EVENTS}(i * 1000 - 999, i * 1000) n;"

UPDATES = Workload(
    "updates",
    "one-row updates spread over 1M rows",
    setup=LOADED_EVENTS,
    transaction="k := 1 + floor(random() * {rows}); UPDATE events SET quantity = quantity + 1 WHERE id = k;",
    transactions=150_000,
    rows=1_000_000,
    peers=BOTH_PEERS,
)

INSERTS = Workload(
    "inserts",
    "inserts of 8 columns, 1,000 to a transaction",
    setup=EMPTY_EVENTS,
    transaction=INSERT_THOUSAND,
    changes_per_transaction=1000,
    transactions=400,
    peers=BOTH_PEERS,
)

MIXED = Workload(
    "mixed",
    "inserts, updates and deletes over tables with foreign keys, unique indexes and CHECKs",
    setup="""
        CREATE TABLE customers (id bigint PRIMARY KEY, email text NOT NULL UNIQUE, spent numeric CHECK (spent >= 0));
        CREATE TABLE orders (id bigint PRIMARY KEY, customer bigint NOT NULL, reference text NOT NULL UNIQUE,
                             state text CHECK (state IN ('placed', 'shipped')));
        CREATE TABLE order_lines (order_id bigint, line int, quantity int CHECK (quantity > 0), price numeric(10, 2),
                                  PRIMARY KEY (order_id, line));
        INSERT INTO customers SELECT n, 'customer-' || n, 0 FROM generate_series(1, {rows}) n;
        INSERT INTO orders SELECT n, n, md5(n::text), 'placed' FROM generate_series(1, {rows}) n;
        INSERT INTO order_lines SELECT n, l, l, 9.99 FROM generate_series(1, {rows}) n, generate_series(1, 3) l;
        CREATE INDEX ON orders (customer);
        ALTER TABLE orders ADD FOREIGN KEY (customer) REFERENCES customers;
        ALTER TABLE order_lines ADD FOREIGN KEY (order_id) REFERENCES orders""",
    transaction="""
        k := 1 + floor(random() * {rows});
        INSERT INTO orders VALUES ({rows} + i, k, md5(({rows} + i)::text), 'placed');
        INSERT INTO order_lines SELECT {rows} + i, l, l, 9.99 FROM generate_series(1, 3) l;
        UPDATE customers SET spent = spent + 59.94 WHERE id = k;
        UPDATE orders SET state = 'shipped' WHERE id = {rows} / 2 + i;
        DELETE FROM order_lines WHERE order_id = i;
        DELETE FROM orders WHERE id = i;""",
    changes_per_transaction=10,
    transactions=25_000,
    rows=100_000,
    peers=BOTH_PEERS,
)

COPY = Workload(
    "copy",
    "the first copy of 10M rows shaped like pgbench's accounts",
    setup="""
        CREATE TABLE accounts (id bigint NOT NULL, branch int, balance int, filler char(84));
        INSERT INTO accounts SELECT n, n / 100000, n % 1000, '' FROM (SELECT generate_series(1, {rows}) n) series;
        ALTER TABLE accounts ADD PRIMARY KEY (id)""",
    rows=10_000_000,
    method="copy",
)

WITHOUT_KIND_ZERO = {"events": "SELECT * FROM events WHERE kind <> 0"}

VIOLATIONS = Workload(
    "violations",
    "inserts of which 1% violate a constraint, under CONTINUE",
    setup=f"""{EMPTY_EVENTS}
        CREATE TABLE kinds (id int PRIMARY KEY);
        INSERT INTO kinds SELECT generate_series(0, 99);
        ALTER TABLE events ADD FOREIGN KEY (kind) REFERENCES kinds""",
    transaction=INSERT_THOUSAND,
    changes_per_transaction=1000,
    transactions=200,
    peers=(),
    variants=(
        Variant("headrace, clean"),
        Variant(
            "headrace, 1% PK",
            before_drain=f"{ADD_EVENTS}({{first}} * 1000 - 900, {{last}} * 1000, 100) n",
            skips="PK",
            skipped_share=0.01,
        ),
        Variant(
            "headrace, 1% FK",
            target_setup="DELETE FROM kinds WHERE id = 0",
            skips="FK",
            skipped_share=0.01,
            expected={**WITHOUT_KIND_ZERO, "kinds": "SELECT * FROM kinds WHERE id <> 0"},
        ),
        Variant(
            "headrace, 1% CHECK",
            target_setup="ALTER TABLE events ADD CHECK (kind <> 0)",
            skips="CHECK",
            skipped_share=0.01,
            expected=WITHOUT_KIND_ZERO,
        ),
    ),
)

ALL_VIOLATE = Workload(
    "all-violate",
    "inserts that all violate a CHECK, under CONTINUE",
    setup=EMPTY_EVENTS,
    transaction=INSERT_THOUSAND,
    changes_per_transaction=1000,
    transactions=40,
    peers=(),
    variants=(
        Variant(
            target_setup="ALTER TABLE events ADD CHECK (kind < 0)",
            skips="CHECK",
            skipped_share=1,
            expected={"events": "SELECT * FROM events WHERE false"},
        ),
    ),
)

COMPUTED = [{"name": "amount", "formula": "value * 100"}, {"name": "country", "formula": "upper(value)"}]
MAPPINGS = [{"table": "public.events", "columns": COMPUTED}]
MAPPED = {"events": "SELECT id, kind, quantity, amount * 100, upper(country), note, settled, happened_at FROM events"}

FORMULAS = Workload(
    "formulas",
    "inserts with two formulas on each row",
    setup=EMPTY_EVENTS,
    transaction=INSERT_THOUSAND,
    changes_per_transaction=1000,
    transactions=200,
    peers=(),
    variants=(
        Variant("headrace, unmapped"),
        Variant("headrace, in capture", capture_mappings=MAPPINGS, expected=MAPPED),
        Variant("headrace, in the applier", applier_mappings=MAPPINGS, expected=MAPPED),
    ),
)

PINGS = "CREATE TABLE pings (id bigserial PRIMARY KEY, sent_at timestamptz NOT NULL DEFAULT clock_timestamp())"

LATENCY = Workload(
    "latency", "commit to visible, at 1,000 transactions a second", PINGS, transactions=4000, method="latency"
)
IDLE = Workload("idle", "the busiest process of a graph with nothing to do", PINGS, method="idle", peers=())

CORE = (TPCB, UPDATES, INSERTS, MIXED, COPY, VIOLATIONS, ALL_VIOLATE, FORMULAS, LATENCY, IDLE)
