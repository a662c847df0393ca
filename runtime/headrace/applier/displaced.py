"""Lists and purges the rows that this target's resyncs and repairs have replaced or removed."""

from collections.abc import Iterator

from headrace.applier.ledger import Ledger
from headrace.module.compose import Sql, all_of, commas, compose
from headrace.spec.commands import Displaced, DisplacedFilter, Purged
from headrace.spec.tables import TableName


def list_displaced(ledger: Ledger, wanted: DisplacedFilter) -> Iterator[Displaced]:
    query = compose(
        "SELECT table_schema, table_name, reason, displaced_at, row_data FROM {} ORDER BY displaced_at DESC LIMIT {}",
        _rows(ledger, wanted),
        wanted.limit,
    )
    for schema, name, reason, at, row in ledger.database.execute(query):
        when = f"{at.isoformat(timespec='seconds')}Z"
        yield Displaced(table=str(TableName(schema, name)), reason=reason, displaced_at=when, row=row)


def purge_displaced(ledger: Ledger, wanted: DisplacedFilter) -> Iterator[Purged]:
    template = "SELECT {1} FROM {0}" if wanted.dry_run else "DELETE FROM {0} RETURNING {1}"
    found = compose(template, _rows(ledger, wanted), compose("table_schema, table_name"))
    query = compose("WITH found AS ({}) SELECT *, count(*) FROM found GROUP BY 1, 2 ORDER BY 1, 2", found)
    for schema, name, count in ledger.database.execute(query):
        yield Purged(table=str(TableName(schema, name)), rows=count)


def _rows(ledger: Ledger, wanted: DisplacedFilter) -> Sql:
    conditions = [compose("source_id = {}", ledger.records_id)]
    if wanted.tables:
        names = (compose("({}, {})", *TableName.parse(it)) for it in wanted.tables)
        conditions.append(compose("(table_schema, table_name) IN ({})", commas(names)))
    if wanted.before:
        conditions.append(compose("displaced_at < {}::timestamptz AT TIME ZONE 'UTC'", wanted.before))
    return compose("{} WHERE {}", ledger.own("displaced_rows"), all_of(conditions))
