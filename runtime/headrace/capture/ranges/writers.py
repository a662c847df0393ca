"""The transactions that are writing to a table, found without queuing for any lock.

Two kinds of them are in neither a snapshot nor the kept changes: one that wrote before the table was published, and one
that was streamed before the keeping began and is not visible yet, as while it waits for a synchronous standby. Both
still hold their lock on the table.
"""

from headrace.capture.catalog.tables import SourceTable
from headrace.module.postgres.database import Database, one

# By transaction id, which alone stays the same when a transaction is prepared.
_WRITERS = """
    WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
    SELECT ARRAY(SELECT transactionid::text FROM locks WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock'
        AND virtualtransaction IN (
            SELECT virtualtransaction FROM locks WHERE mode = 'RowExclusiveLock' AND relation = ANY (%s::oid[])
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())))
"""


def writers_of(database: Database, table: SourceTable) -> set[str]:
    return set(one(database, _WRITERS, [[it.oid for it in [table, *table.leaves]]]))
