"""The graph as a line map. Each state has its own mark, stroke and word, so colour only adds to it."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.filesize import decimal
from rich.text import Text

from headrace.cli.render.output import plain
from headrace.spec.report import State
from headrace.spec.status import EdgeStatus, GraphStatus, NodeStatus

COLUMN = 17
"""Four of these and a target's name fit in 80 columns."""


class Look(NamedTuple):
    mark: str
    stroke: str
    colour: str


LOOKS = {
    State.HEALTHY: Look("●", "─", "green"),
    State.COPYING: Look("◐", "═", "cyan"),
    State.PENDING: Look("○", "·", "yellow"),
    State.SUSPENDED: Look("■", "·", "blue"),
    State.RETRYING: Look("◌", "-", "red"),
    State.RED: Look("✗", "━", "bold red"),
    State.ABORTED: Look("✗", "━", "bold red"),
}


def draw(status: GraphStatus) -> list[Text]:
    nodes, edges = {node.name: node for node in status.nodes}, {edge.name: edge for edge in status.edges}
    targets = [name.removeprefix("target/") for name in nodes if name.startswith("target/")]
    lines: list[Text] = []
    for index, target in enumerate(targets):
        is_last, inbound = index == len(targets) - 1, edges[f"queue-applier/{target}"]
        trunk = Text("│", "dim")
        if index == 0:
            left = [_stop(nodes["source"], edges["source-capture"]), _stop(nodes["capture"], edges["capture-queue"])]
            left.append(_stop(nodes["queue"], inbound))
        else:
            left = [[], [], [trunk, trunk, Text.assemble(("└─" if is_last else "├─", "dim"), _link(inbound))]]
        right = [_stop(nodes[f"applier/{target}"], edges[f"applier-target/{target}"]), _stop(nodes[f"target/{target}"])]
        if not is_last:
            left[2] += [trunk] * (max(map(len, left + right)) + 1 - len(left[2]))
        lines += _side_by_side(left + right)
    return lines


def duration(seconds: int) -> str:
    for size, unit, smaller, smaller_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if seconds >= size:
            return f"{seconds // size}{unit}{seconds % size // smaller}{smaller_unit}"
    return f"{seconds}s"


def _stop(node: NodeStatus, onward: EdgeStatus | None = None) -> list[Text]:
    look = LOOKS[node.state]
    role, _, target = node.name.partition("/")
    line = Text.assemble((look.mark, look.colour), *((" ", _link(onward)) if onward else ()))
    return [plain(target if role == "target" else role, "bold"), plain(node.state, look.colour), line, *_figures(node)]


def _link(edge: EdgeStatus) -> Text:
    look = LOOKS[edge.state]
    labels = {State.RED: " Red ", State.RETRYING: f" retry {edge.attempt} " if edge.attempt else " retrying "}
    return Text.assemble((labels.get(edge.state, "").center(COLUMN - 4, look.stroke) + "▶", look.colour))


def _figures(node: NodeStatus) -> Iterator[Text]:
    if node.vectors_per_second is not None:
        yield Text(f"{node.vectors_per_second:,} rows/s")
    if node.lag_seconds is not None:
        yield Text(f"lag {duration(node.lag_seconds)}")
    if node.retained_wal_bytes is not None:
        yield Text(f"WAL {decimal(node.retained_wal_bytes)}")
    if node.skipped:
        yield Text(f"{node.skipped:,} skipped", "yellow")
    if node.retention_used_percent:
        yield Text(f"retention {node.retention_used_percent}%", "red" if node.retention_used_percent >= 80 else "")


def _side_by_side(columns: Sequence[list[Text]]) -> Iterator[Text]:
    for cells in zip_longest(*columns, fillvalue=Text()):
        line = Text.assemble(*(part for cell in cells for part in (cell, " " * max(1, COLUMN - cell.cell_len))))
        line.rstrip()
        line.no_wrap, line.overflow = True, "crop"
        yield line
