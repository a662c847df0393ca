"""Progress bars for the tables that are being copied or compared, and a line on the audit."""

from collections.abc import Iterator
from datetime import timedelta

from rich.text import Text

from headrace.cli.render.output import plain
from headrace.spec.report import AuditProgress, CopyProgress, TableProgress
from headrace.spec.status import NodeStatus

_BAR_WIDTH = 30


def progress_of(node: NodeStatus) -> Iterator[Text]:
    begun = [it for it in node.copying or () if it.rows_done or it.waiting]
    if node.copy_progress and (node.copy_progress.tables_total > 1 or not begun):
        yield from _copy(node, node.copy_progress)
    for table in begun:
        yield from _table(f"{node.name} is copying {table.table}", table)
    for table in node.comparing or ():
        yield from _table(f"{node.name} is comparing {table.table}", table)


def audit_of(node: NodeStatus, audit: AuditProgress) -> Iterator[Text]:
    if audit.current and audit.tables_total:
        place = f"table {(audit.tables_done or 0) + 1} of {audit.tables_total}"
        yield from _table(f"{node.name} is auditing {audit.current.table}, {place}", audit.current)
    if audit.last_ended:
        yield plain(f"{node.name} ended its last full audit at {audit.last_ended:%Y-%m-%d %H:%M} UTC", "dim")
    yield from (plain(f"{node.name}: {it}", "dim") for it in audit.left_out or ())


def _copy(node: NodeStatus, progress: CopyProgress) -> Iterator[Text]:
    table = min(progress.tables_done + 1, progress.tables_total)
    yield plain(f"{node.name} is copying {progress.table}, table {table} of {progress.tables_total}")
    yield _bar(progress.rows_done, progress.rows_estimated, progress.tables_done / (progress.tables_total or 1))


def _table(headline: str, progress: TableProgress) -> Iterator[Text]:
    yield plain(f"{headline}, and waits: {progress.waiting}" if progress.waiting else headline)
    left = "" if progress.seconds_left is None else f", {timedelta(seconds=progress.seconds_left)} left"
    if progress.rows_done:
        yield _bar(progress.rows_done, progress.rows_estimated).append(f", {progress.rows_per_second:,} a second{left}")


def _bar(rows: int, estimate: int, share_without_estimate: float = 0) -> Text:
    # The estimate may be low or absent, and the bar must not say that it is done before it is.
    share = min(rows / estimate if estimate else share_without_estimate, 0.99)
    filled, of = int(share * _BAR_WIDTH), f" of about {estimate:,}" if estimate else ""
    return Text.assemble(
        ("█" * filled, "cyan"), ("░" * (_BAR_WIDTH - filled), "dim"), f" {share:4.0%}  {rows:,}{of} rows"
    )
