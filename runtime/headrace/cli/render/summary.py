"""All that `status` shows: a headline, the drawing, copies under way, and each trouble with the command to run next."""

from collections.abc import Iterator

from rich.console import Group
from rich.text import Text

from headrace.cli.render.drawing import LOOKS, draw
from headrace.cli.render.output import plain
from headrace.cli.render.progress import audit_of, progress_of
from headrace.policy.errors.classify import MISSING_PRIVILEGE
from headrace.policy.status.conditions import UNPROVED
from headrace.spec.handler import Edge, ErrorType
from headrace.spec.report import ErrorReport, State
from headrace.spec.resources import ReplicationGraph
from headrace.spec.status import EdgeStatus, GraphStatus

_TABLE_OR_COLUMN_MISSING = ("42P01", "42703")
_EVERY_CHANGE_FAILS = (*_TABLE_OR_COLUMN_MISSING, "42P16", "428C9")
"""Also an unlogged table, and a generated column that the source does not send."""


def summarize(graph: ReplicationGraph, status: GraphStatus, address: str) -> Group:
    blocks = [[_headline(graph, status)], draw(status)]
    blocks += [list(progress_of(node)) for node in status.nodes]
    blocks += [list(audit_of(node, node.audit)) for node in status.nodes if node.audit]
    blocks += [_trouble(edge, edge.error, status, address) for edge in status.edges if edge.error]
    blocks += [list(_waiting(graph, status, address)), list(_differences(status, address))]
    return Group(*[line for block in blocks if block for line in (Text(), *block)][1:])


def _headline(graph: ReplicationGraph, status: GraphStatus) -> Text:
    look, ready, sync = LOOKS[status.state], status.condition("Ready"), status.condition("InSync")
    words = [
        plain(f"{graph.metadata.namespace}/{graph.metadata.name}", "bold"),
        Text(f"{look.mark} {status.state}", look.colour),
        Text("Ready", "green") if ready and ready.status == "True" else Text("not Ready", "yellow"),
    ]
    if sync and sync.status == "False":
        words.append(Text("not in sync", "yellow"))
    elif sync and sync.reason == UNPROVED:
        words.append(Text("unproved", "yellow"))
    elif sync and sync.status == "True" and status.state is State.HEALTHY:
        words.append(Text("in sync", "green"))
    return Text("   ").join(words)


def _trouble(edge: EdgeStatus, error: ErrorReport, status: GraphStatus, address: str) -> list[Text]:
    look = LOOKS[edge.state]
    kind = "/".join(filter(None, (error.type, error.subtype))) or error.reason
    facts = {
        "table": error.table,
        "constraint": error.constraint,
        "SQLSTATE": error.sql_state,
        "handler": error.handler,
    }
    attempt = f", attempt {edge.attempt}" if edge.state is State.RETRYING and edge.attempt else ""
    lines = [plain(f"{look.mark} {edge.name}: {kind}{attempt}", look.colour), plain(error.message)]
    if any(facts.values()):
        lines.append(plain(", ".join(f"{name} {value}" for name, value in facts.items() if value), "dim"))

    target = edge.name.partition("/")[2]
    scope = f"{address} --target {target}" if target else address
    module = f"applier/{target}" if target else "capture"
    aborted = any(node.name == module and node.state is State.ABORTED for node in status.nodes)
    if error.type in (ErrorType.CONSTRAINT, ErrorType.DML, ErrorType.TRANSFORMATION) and target and aborted:
        lines.append(_next(f"conflicts show {scope}", "see the row"))
    if lacks_something := _schema_can_help(error):
        lines.append(_next(f"schema {scope}", "what the target lacks"))
    if "headrace resync" in error.message:
        return [*lines, _next(f"resync {scope}", "copy it again")]
    if not lacks_something and (error.type == ErrorType.DML or not error.vector):
        lines.append(_next(f"check {scope}", "find the cause"))
    if aborted:
        lines.append(_next(f"resume {scope}", "once it is mended"))
    if aborted and _skip_can_help(error):
        lines.append(_next(f"skip {scope}", "or go on without the row"))
    return lines


def _schema_can_help(error: ErrorReport) -> bool:
    """A missing enum value has the SQLSTATE of any text that a type cannot read, so only the message tells it."""
    is_known_lack = error.sql_state in (*_TABLE_OR_COLUMN_MISSING, MISSING_PRIVILEGE)
    return error.edge is Edge.APPLIER_TARGET and (is_known_lack or "`headrace schema`" in error.message)


def _skip_can_help(error: ErrorReport) -> bool:
    """The module leaves `skip` out of its message where the table's next change would fail alike."""
    return bool(error.vector) and "`headrace skip`" in error.message and error.sql_state not in _EVERY_CHANGE_FAILS


def _waiting(graph: ReplicationGraph, status: GraphStatus, address: str) -> Iterator[Text]:
    """What the edges do not tell: a module that is not running, or a pause."""
    if not status.nodes or status.observed_generation < graph.metadata.generation:
        yield Text("The operator has not yet reported on this spec. If that lasts, see whether it runs.", "yellow")
    if status.state is State.PENDING and not any(edge.error for edge in status.edges) and status.message:
        yield plain(status.message)
    paused = [node.name for node in status.nodes if node.state is State.SUSPENDED]
    if "capture" in paused:
        yield _next(f"resume {address}", "go on")
    else:
        yield from (_next(f"resume {address} --target {name.partition('/')[2]}", "go on") for name in paused)


def _differences(status: GraphStatus, address: str) -> Iterator[Text]:
    sync = status.condition("InSync")
    if not sync or not (sync.status == "False" or sync.reason == UNPROVED):
        return
    is_healthy = status.state is State.HEALTHY
    yield Text.assemble(("Unproved: " if sync.reason == UNPROVED else "Not in sync: ", "yellow"), plain(sync.message))
    if lacks_something := "`headrace schema`" in sync.message or "Run: GRANT " in sync.message:
        yield _next(f"schema {address}", "what the target lacks")
    if status.skipped:
        yield _next(f"conflicts list {address}", "see what was skipped")
        yield _next(f"conflicts repair {address}", "once the cause is mended")
    if sync.reason == UNPROVED or "`headrace verify" in sync.message:
        yield _next(f"verify {address}", "compare the rows" if is_healthy else "compare the rows, once it runs")
    elif is_healthy and not (status.skipped or lacks_something):
        yield _next(f"verify {address}", "see which rows differ")


def _next(arguments: str, purpose: str) -> Text:
    return Text.assemble(("  $ ", "dim"), plain(f"headrace {arguments}", "bold"), (f"  # {purpose}", "dim"))
