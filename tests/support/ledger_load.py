"""A write load whose every transaction keeps the books balanced, and a reader that checks them on the target."""

import random
import threading
from contextlib import contextmanager, suppress

import psycopg

SCHEMA = """
    CREATE TABLE accounts (id int PRIMARY KEY, balance int8 NOT NULL);
    CREATE TABLE tally (id int PRIMARY KEY, transactions int8, entries int8);
    CREATE TABLE journal (serial int8, amount int8, note text);
    ALTER TABLE journal REPLICA IDENTITY FULL;
"""
_TABLES = ("accounts", "tally", "journal")
_OPENING = "INSERT INTO accounts SELECT g, 0 FROM generate_series(1, 50) g; INSERT INTO tally VALUES (1, 0, 0)"
# The journal has no key and its rows come in identical sets, so a repeated or lost change alters the count for good.
_TRANSFER = """
    UPDATE accounts SET balance = balance - {amount} WHERE id = {payer};
    INSERT INTO journal SELECT transactions, {amount} * sign, repeat(md5(transactions::text), {length})
        FROM tally, generate_series(1, {pairs}), unnest('{{1,-1}}'::int[]) sign;
    WITH gone AS (DELETE FROM journal WHERE {purge} AND serial < (SELECT transactions - 50 FROM tally) RETURNING 1)
        UPDATE tally SET transactions = transactions + 1, entries = entries + 2 * {pairs} - (SELECT count(*) FROM gone);
    UPDATE accounts SET balance = balance + {amount} WHERE id = {payee}
"""
_BOOKS = """
    SELECT (SELECT coalesce(sum(balance), 0) FROM accounts), coalesce(sum(amount), 0),
           count(*) - (SELECT coalesce(sum(entries), 0) FROM tally) FROM journal
    HAVING (SELECT count(*) = 3 FROM grdl.replicated_tables WHERE state ->> 'need' IS NULL
            AND source_table IN ('public.accounts', 'public.tally', 'public.journal'))
"""


class Load:
    def __init__(self, pipeline, seed=0):
        self.pipeline, self.readings, self.imbalances = pipeline, 0, []
        self.large_next = threading.Event()
        self._random, self._connections = random.Random(seed), {}
        pipeline.both(SCHEMA)
        pipeline.source(_OPENING)

    @contextmanager
    def running(self):
        """Afterwards the target must equal the source, with no resync to cover a fault up."""
        done, pipeline = threading.Event(), self.pipeline
        jobs = ((pipeline.source, self._write, 0.04), (pipeline.target, self._read, 0.05))
        threads = [threading.Thread(target=_repeat, args=(*job, done)) for job in jobs]
        for thread in threads:
            thread.start()
        try:
            yield self
        finally:
            done.set()
            for thread in threads:
                thread.join()
            for connection in self._connections.values():
                connection.close()
        pipeline.await_equal(*_TABLES)
        assert self.readings and not self.imbalances
        assert pipeline.conflicts() == []
        assert not {it for (it,) in pipeline.target.admin("SELECT table_name FROM grdl.displaced_rows")} & set(_TABLES)
        assert "resync will heal" not in pipeline.log() and "internal error" not in pipeline.log()

    def transactions(self, database):
        """Over a connection that it keeps, as it is polled and a login costs far more than the query."""
        with suppress(psycopg.OperationalError):
            if database not in self._connections or self._connections[database].closed:
                self._connections[database] = database.connect()
            return self._connections[database].execute("SELECT coalesce(sum(transactions), 0) FROM tally").fetchone()[0]
        return 0

    def await_written(self, count=3):
        wanted = self.transactions(self.pipeline.source) + count
        self.pipeline.until(lambda: self.transactions(self.pipeline.source) >= wanted)

    def await_flowing(self):
        """Until a transaction that has yet to be written has arrived."""
        pipeline = self.pipeline
        written = pipeline.until(lambda: self.transactions(pipeline.source))
        pipeline.until(lambda: self.transactions(pipeline.target) > written, may_abort=False)

    def _write(self, connection):
        draw = self._random.randint
        # A large one spans several frames.
        large = self.large_next.is_set() or draw(1, 150) == 1
        self.large_next.clear()
        size = {"pairs": 400, "length": 50} if large else {"pairs": draw(1, 3), "length": 1}
        parties = {"payer": draw(1, 50), "payee": draw(1, 50)}
        connection.execute(_TRANSFER.format(amount=draw(1, 999), purge=draw(1, 30) == 1, **parties, **size))

    def _read(self, connection):
        """From the end of the first copy on."""
        with suppress(psycopg.ProgrammingError), connection.transaction():
            connection.execute("SET LOCAL ROLE NONE")
            for books in connection.execute(_BOOKS):
                self.readings += 1
                if any(books):
                    self.imbalances.append(books)


def _repeat(database, step, interval, done):
    while not done.wait(interval):
        with suppress(psycopg.OperationalError), database.connect() as connection:
            while not done.wait(interval):
                step(connection)
