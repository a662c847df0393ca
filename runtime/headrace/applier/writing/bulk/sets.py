"""Writes a table's folded rows, many at a time."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from operator import itemgetter

from headrace.applier.constraints.constraint import TouchedKeys, to_key
from headrace.applier.planning.plans import PLAIN_TYPES, Plan
from headrace.applier.target.pipeline import Cursor, NeedsRowByRow, StatementPipeline
from headrace.applier.target.search_path import TO_OWN_PATH, TO_USERS_PATH
from headrace.applier.writing.bulk import statements
from headrace.applier.writing.bulk.folding import Folded, NeedsOrder
from headrace.applier.writing.bulk.statements import built
from headrace.rows import NULL, UNCHANGED, Row, to_copy_text

# A COPY is cheaper for each row, and dearer by two round trips.
_COPY_FROM_VALUES = 2_000


def check_foldable(plan: Plan, folded: Folded) -> None:
    """Raises NeedsOrder, before anything is written, for what the set statements cannot judge."""
    if not plan.written:
        raise NeedsOrder
    for constraint in plan.constraints:
        _need_values(plan, constraint.columns or [None], folded.updates)
        if any(plan.may_round(plan.position[name]) for name in constraint.columns or ()):
            raise NeedsOrder
    if folded.superseded:
        # The checks' own text is run only under our search_path, where the users' functions might miss their helpers.
        if plan.has_generated_columns or (plan.table.checks and plan.table.runs_users_code):
            raise NeedsOrder
        _need_values(plan, [name for check in plan.table.checks for name in check.reads], folded.superseded)


def _need_values(plan: Plan, names: Sequence[str | None], rows: list[Row]) -> None:
    for name in names:
        at = plan.position.get(name or "")
        if at is None or plan.columns[at].generated or UNCHANGED in map(itemgetter(at), rows):
            raise NeedsOrder


def write(pipeline: StatementPipeline, plan: Plan, folded: Folded, touches: TouchedKeys) -> None:
    """The keys touched are all in `touches` once the pipeline has settled."""
    _check_values(pipeline, plan, folded)
    if folded.superseded:
        _vet(pipeline, plan, folded.superseded)
    if folded.deletes and not plan.key_index:
        _delete_by_value(pipeline, plan, folded.deletes)
    if folded.inserts:
        _insert(pipeline, plan, folded.inserts)
    for sent, rows in _by_shape(plan, folded.updates):
        sent = sorted({*sent, *plan.key})
        pipeline.run(built(plan, statements.update, sent), _columns(sent, rows), len(rows))

    def note_gone(cursor: Cursor) -> None:
        for row in cursor.fetchall() if plan.referenced_by else ():
            for constraint, key in zip(plan.referenced_by, row, strict=True):
                touches.note(constraint, [to_key(key)])

    if folded.deletes and plan.key_index:
        pipeline.run(
            built(plan, statements.delete, plan.key), _columns(plan.key, folded.deletes), len(folded.deletes), note_gone
        )
    for constraint in plan.constraints:
        columns = (
            map(itemgetter(plan.position[it]), chain(folded.inserts, folded.updates)) for it in constraint.columns or ()
        )
        touches.note_written(constraint, zip(*columns, strict=True))


def _check_values(pipeline: StatementPipeline, plan: Plan, folded: Folded) -> None:
    """That none would be rounded, and that the keys which were folded apart by their text are different keys."""
    for at in plan.survival_tests:
        values = set(map(itemgetter(at), chain(folded.inserts, folded.updates, folded.superseded))) - {NULL, UNCHANGED}
        if values:
            pipeline.run(built(plan, statements.not_surviving, [at]), [list(values)], rows=0)
    if plan.key_index and (folded.updates or folded.deletes) and not all(map(plan.is_exact, plan.key)):
        keys = set(zip(*_columns(plan.key, [*folded.inserts, *folded.updates, *folded.deletes]), strict=True))
        pipeline.run(built(plan, statements.distinct_keys, plan.key), zip(*keys, strict=True), len(keys))


def _by_shape(plan: Plan, rows: list[Row]) -> list[tuple[list[int], list[Row]]]:
    """Groups rows by which of their columns the source sent."""
    if UNCHANGED not in b"".join(chain.from_iterable(rows)):
        return [(plan.written, rows)] if rows else []
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(at for at in plan.written if row[at] != UNCHANGED)].append(row)
    return [(list(sent), group) for sent, group in groups.items()]


def _columns(positions: list[int], rows: list[Row]) -> list[list[bytes]]:
    columns = [list(map(itemgetter(at), rows)) for at in positions]
    if any(UNCHANGED in b"".join(column) for column in columns):
        raise NeedsRowByRow
    return columns


def _text(plan: Plan, positions: list[int], rows: list[Row]) -> bytes:
    text = to_copy_text(
        rows if len(positions) == len(plan.columns) else ([row[at] for at in positions] for row in rows)
    )
    if UNCHANGED in text:
        raise NeedsRowByRow
    return text


def _insert(pipeline: StatementPipeline, plan: Plan, rows: list[Row]) -> None:
    first = rows[0]
    if len(rows) * (len(first) + sum(map(len, first)) // 100) >= _COPY_FROM_VALUES:
        pipeline.copy(plan.copy_statement, _text(plan, plan.written, rows))
    else:
        pipeline.run(built(plan, statements.insert, plan.written), _columns(plan.written, rows))


def _vet(pipeline: StatementPipeline, plan: Plan, rows: list[Row]) -> None:
    """A version that is folded away must still be one that the target would have taken."""
    if any(NULL in map(itemgetter(at), rows) for at in plan.written if plan.columns[at].not_null):
        raise NeedsRowByRow
    alike = not any(map(plan.may_be_refused, plan.written))
    if plan.table.checks or not alike or pipeline.database.info.parameter_status("server_encoding") != "UTF8":
        # The checks' text was written for our own path.
        if pipeline.is_on_users_path and plan.table.checks:
            pipeline.run(TO_OWN_PATH)
        for sent, group in _by_shape(plan, rows):
            pipeline.copy(built(plan, statements.vet, sent), _text(plan, sent, group), rows=0)
        if pipeline.is_on_users_path and plan.table.checks:
            pipeline.run(TO_USERS_PATH)


def _delete_by_value(pipeline: StatementPipeline, plan: Plan, rows: list[Row]) -> None:
    wanted = Counter(zip(*_columns(plan.key, rows), strict=True))
    columns = [list(column) for column in zip(*wanted, strict=True)]
    joinable = [
        at
        for at, column in zip(plan.key, columns, strict=True)
        if plan.columns[at].type_oid in PLAIN_TYPES and NULL not in column
    ]
    columns += [[b"%d" % at for at in range(len(wanted))], [b"%d" % copies for copies in wanted.values()]]
    pipeline.run(b"SET LOCAL enable_seqscan = on")
    pipeline.run(statements.delete_by_value(plan, joinable).as_bytes(), columns, len(rows), prepare=False)
    pipeline.run(b"SET LOCAL enable_seqscan = off")
