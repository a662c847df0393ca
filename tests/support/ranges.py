"""For tests of comparisons by ranges, and of the audit."""

import os
import random
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

SMALL_RANGES = os.environ | {"PYTHONPATH": str(Path(__file__).parent / "small_ranges")}
"""An environment in which a range has three rows, and a table with no key comes in pieces if it has over five."""
LARGE = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 200))"
"""A value that is stored apart from its row, and that the stream leaves out of an update."""


def start_copied(pipeline):
    """With small ranges from the end of the first copy on."""
    pipeline.start()
    pipeline.stop()
    pipeline.start(grant=False, environment=SMALL_RANGES)


def audit_of(status):
    return next((it.get("audit", {}) for it in status.get("nodes", ()) if it["name"] == "applier/copy"), {})


def await_audit(pipeline):
    """Until an audit that began after this call has ended. Returns what status says of it."""
    for _ in range(3):
        before = audit_of(pipeline.status()).get("lastEnded", "")
        pipeline.until(lambda before=before: audit_of(pipeline.status()).get("lastEnded", "") > before, may_abort=False)
    return audit_of(pipeline.status())


def accusations(pipeline):
    return [it for it in pipeline.log().splitlines() if '"TableDiffers"' in it or "differed, and were mended" in it]


@contextmanager
def churning(source, tables, key="{}", keys=60, pause=0.01):
    """Inserts, updates, deletes and key changes of (id, v, large), in transactions that overlap."""
    done = threading.Event()

    def write(seed):
        rng = random.Random(seed)
        while not done.wait(0.01):
            with suppress(psycopg.OperationalError):
                write_while_connected(rng)

    def write_while_connected(rng):
        with source.connect() as connection:
            while not done.wait(pause):
                table, (one, other) = rng.choice(tables), (key.format(rng.randrange(keys)) for _ in range(2))
                statement = rng.choice(
                    [
                        f"INSERT INTO {table} VALUES ({one}, 0, {LARGE})",
                        f"UPDATE {table} SET v = v + 1 WHERE id = {one}",
                        f"UPDATE {table} SET id = {other} WHERE id = {one}",
                        f"DELETE FROM {table} WHERE id = {one}",
                    ]
                )
                with suppress(psycopg.IntegrityError, psycopg.errors.TransactionRollback), connection.transaction():
                    connection.execute(statement)
                    done.wait(rng.choice([0, 0, 0.02]))

    threads = [threading.Thread(target=write, args=(seed,)) for seed in range(2)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()
