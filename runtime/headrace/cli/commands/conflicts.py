"""`headrace conflicts`."""

import re
import sys
from collections.abc import Callable
from typing import Any

import click

from headrace.cli.flags import Decorated, graph_flags, output_flag, stacked, target_flag, yes_flag
from headrace.cli.render.output import confirm, labelled, note, print_data, wants_data
from headrace.cli.render.records import ERRORS, OPERATIONS, print_details, print_outcomes, print_records
from headrace.cli.render.text import counted
from headrace.cli.sites.choice import open_site, parse_moment, table_flag
from headrace.cli.sites.site import Site, applier
from headrace.cli.sites.waiting import await_answer, require_running
from headrace.local.errors import InputError
from headrace.spec.commands import Conflict, ConflictPage, Resolve, Resolved

_ID = re.compile(r"[0-9]{1,19}:[0-9]{1,10}")


def _coded(flag: str, name: str, words: dict[str, str], description: str) -> Callable[[Decorated], Decorated]:
    codes = {word: code for code, word in words.items()}
    return click.option(
        flag,
        name,
        multiple=True,
        type=click.Choice(list(codes), case_sensitive=False),
        callback=lambda _context, _parameter, chosen: [codes[word] for word in chosen],
        help=description,
    )


def _record_id(text: str | None) -> str | None:
    if text is not None and not _ID.fullmatch(text):
        raise InputError(f"{text!r} is not a record's ID; take one such as 24605816:2 from `headrace conflicts list`")
    return text


_filters = stacked(
    output_flag(),
    click.option("--since", metavar="WHEN", callback=parse_moment, help="An age such as 2h, or a time (UTC)."),
    _coded("--opcode", "opcodes", OPERATIONS, "Only this operation. May be repeated."),
    _coded("--error", "error_codes", ERRORS, "Only this kind of error. May be repeated."),
    table_flag("Only this target table. May be repeated."),
    target_flag,
    graph_flags,
    click.argument("words", nargs=-1, metavar="[GRAPH] [ID]..."),
)


_paging = stacked(
    click.option("--after", metavar="ID", help="Start after this record."),
    click.option("--limit", type=click.IntRange(1, 10_000), default=50, show_default=True, help="For each target."),
    click.option("--state", type=click.Choice(["open", "resolved", "all"]), help="open, or all if IDs are given."),
)


@click.group("conflicts")
@graph_flags
@output_flag()
def command() -> None:
    """The changes that were skipped or caused an abort, as each target has recorded them."""


@command.command("list")
@_filters
@_paging
def list_records(**choice: Any) -> None:
    """List records, oldest first."""
    _page(print_records, **choice)


@command.command("show")
@_filters
@_paging
def show(**choice: Any) -> None:
    """Print records in full, with their rows."""
    _page(print_details, **choice)


@command.command("repair")
@_filters
@click.option("--dry-run", is_flag=True, help="Only count what would be repaired.")
@yes_flag
def repair(**choice: Any) -> None:
    """Bring the records' rows over as they are in the source now.

    The rows travel through the stream, so nothing stale is written. It takes every open record unless filtered,
    and exits with 1 if one stays open.
    """
    _resolve("repair", "Overwrite the rows of {} with the source's?", **choice)


@command.command("discard")
@_filters
@click.option("--dry-run", is_flag=True, help="Only count what would be discarded.")
@yes_flag
def discard(**choice: Any) -> None:
    """Close records without applying them.

    The target keeps its rows as they are. It takes every open record unless filtered.
    """
    _resolve("discard", "Close {} without applying them?", **choice)


def _site_and_ids(words: tuple[str, ...]) -> tuple[Site, list[str]]:
    graph = words[0] if words and ":" not in words[0] else None
    ids = [str(_record_id(word)) for word in words[graph is not None :]]
    return open_site(graph), ids


def _page(
    show_page: Callable[[dict[str, list[Conflict]]], None],
    words: tuple[str, ...],
    target: str | None,
    state: Any,
    after: str | None,
    **choice: Any,
) -> None:
    as_data, (site, ids) = wants_data(), _site_and_ids(words)
    request = ConflictPage(ids=ids, state=state or ("all" if ids else "open"), after=_record_id(after), **choice)
    pages = {name: site.ask(applier(name), "conflicts-list", Conflict, request) for name in site.targets(target)}
    if ids and not any(pages.values()):
        raise InputError(f"no record matches {', '.join(ids)}; see `headrace conflicts list {site.address}`")
    if as_data:
        print_data([labelled(record, target=name) for name in pages for record in pages[name]])
    elif any(pages.values()):
        show_page(pages)
    else:
        note("No records match." if request.state == "all" else f"No {request.state} records match.")
    for name, page in pages.items():
        if len(page) == request.limit:
            note(f"For the next page, add: --target {name} --after {page[-1].id}")


def _resolve(verb: str, question: str, words: tuple[str, ...], target: str | None, yes: bool, **choice: Any) -> None:
    as_data, (site, ids) = wants_data(), _site_and_ids(words)
    request, targets = Resolve(ids=ids, **choice), site.targets(target)

    def send(request: Resolve) -> dict[str, list[Resolved]]:
        if verb != "repair" or request.dry_run or not targets:
            return {name: site.ask(applier(name), f"conflicts-{verb}", Resolved, request) for name in targets}
        require_running(site, targets)
        return {it: await_answer(site, it, "conflicts-repair", Resolved, request, f"Repairing {it}") for it in targets}

    if not (yes or request.dry_run):
        planned = send(request.model_copy(update={"dry_run": True}))
        targets = [name for name in targets if planned[name]]
        records = counted(sum(table.records for tables in planned.values() for table in tables), "record")
        confirm(question.format(f"{records} on {', '.join(targets)}"), yes=not targets)
    outcomes = send(request)
    if as_data:
        print_data([labelled(table, target=name) for name in outcomes for table in outcomes[name]])
    else:
        print_outcomes(outcomes, verb, request.dry_run)
    sys.exit(int(not request.dry_run and any(table.still_open for tables in outcomes.values() for table in tables)))
