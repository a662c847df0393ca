"""`conflicts list` and `conflicts discard`."""

from collections.abc import Iterator

from headrace.applier.connector import TargetConnector
from headrace.applier.planning.sync_status import SyncStatus
from headrace.applier.state.conflict_table import ConflictTable
from headrace.applier.state.store import MetadataStore
from headrace.module.commands import Body
from headrace.module.supervisor import Supervisor
from headrace.spec.commands import Conflict, ConflictPage, Resolve, Resolved
from headrace.spec.tables import TableName


def list_records(target: TargetConnector, body: Body) -> Iterator[Conflict]:
    page = ConflictPage.model_validate(body)
    with target.reading() as store:
        # Most records may be resolved, and then one pass over both keys beats a look-up for each.
        store.database.execute("SELECT set_config('enable_nestloop', %s, false)", [str(bool(page.ids))])
        yield from ConflictTable(store).page(page) if store.exists() else ()


def discard(target: TargetConnector, supervisor: Supervisor, body: Body) -> Iterator[Resolved]:
    request = Resolve.model_validate(body)
    with target.reading() as store:
        counted = count_records(store, request)
    if not request.dry_run:
        with supervisor.between_sessions(), target.editing() as store:
            conflicts, tables = ConflictTable(store), set(map(TableName.parse, request.tables))
            conflicts.close(conflicts.by_filter(request), "discarded")
            # Discarding all of a table's records also forgives the skips whose records are gone or were never kept.
            is_whole = not (request.ids or request.error_codes or request.opcodes or request.since)
            for name, state in store.tables.items():
                if is_whole and (not tables or state.destination in tables):
                    conflicts.close_table(name, "discarded")
                    if tables:
                        state.forget_leftovers()
            SyncStatus(store, target.planner(store)).report(supervisor.reporter)
    yield from counted


def count_records(store: MetadataStore, request: Resolve) -> list[Resolved]:
    conflicts = ConflictTable(store)
    counts = conflicts.count_open(conflicts.by_filter(request)) if store.exists() else {}
    return [Resolved(table=name, records=count) for name, count in counts.items()]
