"""Takes the values that a new mask hides out of what the applier has stored beside the table."""

from headrace.applier.planning.plans import Plan
from headrace.applier.state.store import RECORDS, MetadataStore
from headrace.module.postgres.compose import compose


def secret_columns(plan: Plan, hidden: dict[str, list[str]]) -> list[str]:
    """With the generated ones, which may be made from them."""
    return [*hidden, *(it.name for it in plan.table.columns.values() if it.generated)] if hidden else []


def scrub_records(store: MetadataStore, plan: Plan, hidden: dict[str, list[str]]) -> None:
    displaced = (
        "UPDATE {} SET row_data = row_data - {}::text[] WHERE (source_id, table_schema, table_name) = ({}, {}, {})"
    )
    # After its first sentence, a message has the server's own words, which may quote any value.
    conflicts = (
        "UPDATE {records} SET error_message = split_part(error_message, '. ', 1), vector_data = vector_data || ("
        " SELECT coalesce(jsonb_object_agg(key, value - {names}::text[]), '{{}}') FROM jsonb_each(vector_data)"
        " WHERE key IN ('old', 'new')) WHERE source_id = {source} AND vector_data ->> 'table' = {table}"
    )
    database, source = store.database, store.records_id
    database.execute(
        compose(displaced, store.own("displaced_rows"), secret_columns(plan, hidden), source, *plan.destination)
    )
    names = sorted({name for it in hidden.values() for name in it} | {*plan.bound.concealed})
    database.execute(
        compose(conflicts, records=store.own(RECORDS), names=names, source=source, table=str(plan.source.table))
    )
