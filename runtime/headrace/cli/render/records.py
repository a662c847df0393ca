"""Conflict records, laid out for a person."""

from collections.abc import Mapping

import click
from rich.text import Text

from headrace.cli.render.output import note, plain, print_table, say
from headrace.cli.render.text import printable_json
from headrace.spec.commands import Conflict, Resolved

ERRORS = {"P": "PK", "F": "FK", "C": "CHECK", "T": "TRANSFORMATION", "D": "DML"}
OPERATIONS = {"I": "INSERT", "U": "UPDATE", "D": "DELETE", "T": "TRUNCATE"}
_ACTIONS = {"A": "ABORT", "C": "CONTINUE"}
_KEY_WIDTH = 40


def print_records(pages: Mapping[str, list[Conflict]]) -> None:
    print_table(
        ["TARGET", "ID", "TABLE", "OPERATION", "KEY", "ERROR", "ACTION", "CREATED", "STATE"],
        ([name, *_summary(record)] for name in pages for record in pages[name]),
    )


def print_details(pages: Mapping[str, list[Conflict]]) -> None:
    records = [(name, record) for name in pages for record in pages[name]]
    for index, (name, record) in enumerate(records):
        if index:
            click.echo()
        say(f"Record   {record.id} on {name}")
        say(f"Change   {OPERATIONS[record.opcode]} of {record.table}")
        say(f"Error    {ERRORS[record.error_code]}, {_ACTIONS[record.action]}: {record.message or ''}")
        say(f"Created  {record.created_at}")
        say(f"State    {record.resolution} at {record.resolved_at}" if record.resolution else "State    open")
        rows = {side.upper(): record.vector[side] for side in ("old", "new") if record.vector.get(side)}
        columns = dict.fromkeys(column for row in reversed(rows.values()) for column in row)
        if columns:
            click.echo()
            print_table(["COLUMN", *rows], ([c, *(_cell(row, c) for row in rows.values())] for c in columns))


def print_outcomes(outcomes: Mapping[str, list[Resolved]], verb: str, dry_run: bool) -> None:
    rows = [
        [name, t.table, f"{t.records:,}", f"{t.still_open:,}", t.message] for name in outcomes for t in outcomes[name]
    ]
    if not rows:
        note("No open records match.")
        return
    print_table(["TARGET", "TABLE", "RECORDS", "STILL OPEN", "NOTE"], rows)
    if dry_run:
        note(f"Nothing was changed. Leave out --dry-run to {verb} these.")


def _summary(record: Conflict) -> list[object]:
    return [
        record.id,
        record.table,
        OPERATIONS[record.opcode],
        _key(record),
        ERRORS[record.error_code],
        _ACTIONS[record.action],
        record.created_at[:19],
        plain(record.resolution, "green") if record.resolution else plain("open", "red"),
    ]


def _key(record: Conflict) -> Text:
    row = (record.vector.get("old") or {}) | (record.vector.get("new") or {})
    key = plain(
        ", ".join(f"{name}={row[name]}" for name in record.vector.get("key") or () if row.get(name) is not None)
    )
    key.truncate(_KEY_WIDTH, overflow="ellipsis")
    return key


def _cell(row: Mapping[str, str | None], column: str) -> Text:
    """Values are quoted, so that NULL, an empty text and a value that the source did not send all look different."""
    if column not in row:
        return plain("(not sent)", "dim")
    return plain("NULL", "dim") if row[column] is None else plain(printable_json(row[column]))
