"""Lists and purges the rows that this target's resyncs and repairs have replaced or removed."""

from collections.abc import Iterator

from headrace.applier.connector import TargetConnector
from headrace.applier.state.store import MetadataStore
from headrace.module.commands import Body
from headrace.module.postgres.compose import Sql, all_of, commas, compose
from headrace.spec.commands import (
    Displaced,
    DisplacedFilter,
    Purged,
)
from headrace.spec.tables import TableName


def list_rows(target: TargetConnector, body: Body) -> Iterator[Displaced]:
    wanted = DisplacedFilter.model_validate(body)
    template = "SELECT table_schema, table_name, reason, displaced_at, row_data FROM {} ORDER BY 4 DESC LIMIT {}"
    with target.reading() as store:
        query = compose(template, _rows(store, wanted), wanted.limit)
        for schema, name, reason, at, row in store.database.execute(query) if store.exists() else ():
            when = f"{at.isoformat(timespec='seconds')}Z"
            yield Displaced(table=str(TableName(schema, name)), reason=reason, displaced_at=when, row=row)


def purge(target: TargetConnector, body: Body) -> Iterator[Purged]:
    wanted = DisplacedFilter.model_validate(body)
    template = "SELECT {1} FROM {0}" if wanted.dry_run else "DELETE FROM {0} RETURNING {1}"
    with target.reading() as store:
        found = compose(template, _rows(store, wanted), compose("table_schema, table_name"))
        query = compose("WITH found AS ({}) SELECT *, count(*) FROM found GROUP BY 1, 2 ORDER BY 1, 2", found)
        for schema, name, count in store.database.execute(query) if store.exists() else ():
            yield Purged(table=str(TableName(schema, name)), rows=count)


def _rows(store: MetadataStore, wanted: DisplacedFilter) -> Sql:
    conditions = [compose("source_id = {}", store.records_id)]
    if wanted.tables:
        names = (compose("({}, {})", *TableName.parse(it)) for it in wanted.tables)
        conditions.append(compose("(table_schema, table_name) IN ({})", commas(names)))
    if wanted.before:
        conditions.append(compose("displaced_at < {}::timestamptz AT TIME ZONE 'UTC'", wanted.before))
    return compose("{} WHERE {}", store.own("displaced_rows"), all_of(conditions))
