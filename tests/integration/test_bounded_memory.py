"""Memory follows the largest row, never the size of a transaction or a table. hack/sizes runs this at full size."""

import os
import re
from pathlib import Path

FULL = "FULL_SIZES" in os.environ
COPIED_ROWS, TRANSACTION_MB, VALUE_MB = (10_000_000, 2_000, 100) if FULL else (300_000, 320, 10)
BASE_MB, COPIES_OF_A_ROW = 256, 8


def assert_peaks_below(pipeline, what, megabytes):
    for module in ("capture", "applier/copy"):
        status = Path(f"/proc/{pipeline.process(module).pid}/status").read_text()
        peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024
        print(f"{what}: {module} peaked at {peak} MB", flush=True)
        assert peak < megabytes
    assert "The module ended" not in pipeline.log()


def test_a_large_copy_and_a_large_transaction_take_no_more_memory_than_small_ones(pipeline):
    pipeline.both("CREATE TABLE t (id int, v text); ALTER TABLE t REPLICA IDENTITY FULL", "CREATE TABLE done (id int)")
    pipeline.source("ALTER TABLE done REPLICA IDENTITY FULL", f"INSERT INTO t SELECT generate_series(1, {COPIED_ROWS})")
    pipeline.start()
    assert_peaks_below(pipeline, "copy", BASE_MB)
    rows = f"SELECT g, repeat(md5(g::text), 58) FROM generate_series(1, {TRANSACTION_MB * 540}) g"
    pipeline.source(f"INSERT INTO t {rows}; INSERT INTO done VALUES (1)")
    pipeline.await_rows("TABLE done", [(1,)])
    assert pipeline.target("SELECT count(*) FROM t") == [(COPIED_ROWS + TRANSACTION_MB * 540,)]
    assert_peaks_below(pipeline, "transaction", BASE_MB)


def test_a_value_past_the_brokers_limit_arrives_whole_by_copy_and_by_stream(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY, v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL")
    value = f"string_agg(md5(g::text), '') FROM generate_series(1, {VALUE_MB * 31_250}) g"
    pipeline.source(f"INSERT INTO t SELECT 1, {value}")
    pipeline.start()
    pipeline.source("INSERT INTO t SELECT 2, v FROM t")
    pipeline.await_rows("SELECT count(*) FROM t", [(2,)])
    pipeline.await_equal()
    assert_peaks_below(pipeline, "value", BASE_MB + COPIES_OF_A_ROW * VALUE_MB)
