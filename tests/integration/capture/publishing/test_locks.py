"""A lock holds up its own table and no other, and status says what waits for it."""

from headrace_lab import PostgreSQL

CREATE = "CREATE TABLE {} (id int PRIMARY KEY, v int)"


def test_a_locked_source_table_hides_no_ddl_and_keeps_capture_from_nothing_else(lab, make_pipeline):
    # An exclusive lock counts as a writer, which on a shared server would hold up everyone's copies.
    with PostgreSQL(lab.source.version) as server:
        pipeline = make_pipeline(server)
        pipeline.both(*map(CREATE.format, ("altered", "locked", "flowing")))
        pipeline.both("ALTER TABLE locked ADD c int DEFAULT 7, ADD g int GENERATED ALWAYS AS (id + 1) STORED")
        pipeline.source("INSERT INTO altered VALUES (1, 1)")
        pipeline.start()
        with pipeline.source.connect() as holder, holder.transaction():
            holder.execute("LOCK locked")
            pipeline.source("ALTER TABLE altered ALTER v TYPE int USING v * 100")
            pipeline.await_sync("False", "public.altered")
            pipeline.kill("capture")
            pipeline.source("INSERT INTO flowing VALUES (1, 1)")
            pipeline.await_equal("flowing")
        pipeline.await_equal()
        pipeline.await_sync("True")
        pipeline.stop()


def test_copies_go_on_while_newly_selected_tables_are_locked(pipeline):
    # With this many, the attempts to publish them last until capture next looks at its catalog.
    later = [f"later_{number}" for number in range(6)]
    pipeline.both(CREATE.format("t"))
    pipeline.target(*map(CREATE.format, later))
    pipeline.source("INSERT INTO t VALUES (1, 1)")
    pipeline.source(*(f"{CREATE.format(f'not_{it}')}; INSERT INTO not_{it} VALUES (1, 1)" for it in later))
    pipeline.spec["source"]["exclude"] = ["not_*"]
    pipeline.start()
    capture = pipeline.process("capture")
    with pipeline.source.connect() as holder:
        capture.suspend()
        holder.execute("; ".join(f"ALTER TABLE not_{it} RENAME TO {it}" for it in later))
        with holder.transaction():
            # The weakest lock that keeps a table out of a publication.
            holder.execute(f"LOCK {', '.join(later)} IN SHARE UPDATE EXCLUSIVE MODE")
            capture.resume()
            pipeline.target("UPDATE t SET v = 0")
            pipeline.cli("resync", "--table", "t", "--yes")
            pipeline.await_equal("t")
    pipeline.await_equal()
    assert "UnexpectedError" not in pipeline.log()


def test_verify_and_a_truncate_that_comes_during_its_scan_both_finish(pipeline):
    def truncate_during_verify(table):
        with pipeline.source.connect() as source, pipeline.running("verify", "--table", table) as verify:
            source.execute("RESET ROLE")
            pipeline.until(
                lambda: source.execute(scanning, [table, pipeline.source.role]).fetchall() or verify.poll() is not None
            )
            source.execute(f"TRUNCATE {table}; INSERT INTO {table} VALUES (1, 'after')")
            return pipeline.outcome(verify)

    scanning = """
        SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE relation = %s::regclass AND usename = %s AND state = 'active'
          AND query_start < clock_timestamp() - interval '50 ms'
    """
    # The TRUNCATE and the scan's result race into the stream, so one try may miss the order that matters.
    tables = [f"t{number}" for number in range(4)]
    for table in tables:
        # These rows take little room, and long to read.
        pipeline.both(
            f"CREATE TABLE {table} (id int PRIMARY KEY, v text)",
            f"INSERT INTO {table} SELECT g, repeat('x', 500000) FROM generate_series(1, 300) g",
        )
    pipeline.spec["targets"][0]["initialCopy"] = False
    pipeline.start()
    for table in tables:
        status, printed = truncate_during_verify(table)
        assert status == 0, printed
        pipeline.await_rows(f"SELECT id, left(v, 9) FROM {table}", [(1, "after")])


def test_a_copy_that_waits_for_a_lock_on_the_target_says_for_which_table(pipeline):
    pipeline.both(CREATE.format("busy"))
    pipeline.source("INSERT INTO busy VALUES (1, 1)")
    with pipeline.target.connect() as holder, holder.transaction():
        holder.execute("LOCK busy IN SHARE MODE")
        pipeline.start(wait=False)
        pipeline.await_status(lambda it: "locked on the target" in str(it))
        assert "is copying public.busy, and waits: it is locked" in " ".join(pipeline.cli("status").split())
    pipeline.await_equal()
    pipeline.await_state("Healthy")
