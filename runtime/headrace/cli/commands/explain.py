"""`headrace explain`. It asks the modules' own `choose` about every kind of error, so it cannot disagree with them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydantic_core import to_jsonable_python

from headrace.cli.flags import output_flag, target_flag
from headrace.cli.render.output import plain, print_data, print_table, say, wants_data
from headrace.cli.render.records import OPERATIONS
from headrace.cli.sites.choice import graph_command, open_site
from headrace.policy.configs import CAPTURE, module_configs, refusals
from headrace.policy.errors.handlers import choose, retry_allowance
from headrace.spec.handler import Action, Edge, ErrorType, Subtype
from headrace.spec.module import Handler
from headrace.spec.tables import TableName

Kind = tuple[ErrorType, Subtype | None]
_CONNECTION: Kind = (ErrorType.CONNECTION, None)
_TRANSFORMATION: Kind = (ErrorType.TRANSFORMATION, None)
_CONSTRAINTS: list[Kind] = [(ErrorType.CONSTRAINT, subtype) for subtype in Subtype]
_CAPTURE_ERRORS = {Edge.SOURCE_CAPTURE: [_CONNECTION], Edge.CAPTURE_QUEUE: [_CONNECTION, _TRANSFORMATION]}
_APPLIER_ERRORS = {
    Edge.QUEUE_APPLIER: [_CONNECTION],
    Edge.APPLIER_TARGET: [_CONNECTION, (ErrorType.DML, None), _TRANSFORMATION, *_CONSTRAINTS],
}
_COLOURS = {Action.ABORT: "red", Action.RETRY: "yellow", Action.CONTINUE: "green"}


class Case(NamedTuple):
    type: ErrorType
    subtype: Subtype | None
    table: str | None
    """None stands for every table that has no case of its own."""
    opcodes: list[str] | None
    handler: str | None
    action: Action
    detail: str


@graph_command("explain")
@target_flag
@output_flag()
def command(graph: str | None, target: str | None) -> None:
    """Show which handler takes which error, edge by edge. With -f it needs no server and no run."""
    as_data, site = wants_data(), open_site(graph)
    handlers = site.handlers()
    configs = module_configs(site.graph, handlers)
    edges = {str(edge): cases(configs[CAPTURE].handlers, edge, kinds) for edge, kinds in _CAPTURE_ERRORS.items()}
    for name in site.targets(target):
        for edge, kinds in _APPLIER_ERRORS.items():
            edges[f"{edge}/{name}"] = cases(configs[f"applier/{name}"].handlers, edge, kinds)
    if as_data:
        print_data([{"edge": edge, **to_jsonable_python(case._asdict())} for edge in edges for case in edges[edge]])
        return
    rows: list[list[object]] = []
    for title, found in edges.items():
        rows += [[plain(title, "bold")], *map(_row, found)]
    print_table(["EDGE AND ERROR", "ON", "ACTION", "HANDLER"], rows)
    for name, refusal in refusals(handlers).items():
        say(f"Not in effect: {name}: {refusal.message}", "yellow")


def cases(handlers: Sequence[Handler], edge: Edge, kinds: Sequence[Kind]) -> list[Case]:
    return [case for kind in kinds for case in _cases_of(handlers, edge, kind)]


def _cases_of(handlers: Sequence[Handler], edge: Edge, kind: Kind) -> Iterator[Case]:
    if kind == _CONNECTION:
        yield _case(kind, None, None, choose(handlers, edge, *kind))
        return
    named = sorted({TableName.parse(table) for handler in handlers for table in handler.spec.tables or ()})
    usual = {opcode: choose(handlers, edge, *kind, opcode) for opcode in OPERATIONS}
    for table in (*named, None):
        chosen = {opcode: choose(handlers, edge, *kind, opcode, table) for opcode in OPERATIONS}
        if table is None or chosen != usual:
            for handler in {handler and handler.name: handler for handler in chosen.values()}.values():
                opcodes = [OPERATIONS[opcode] for opcode in chosen if chosen[opcode] is handler]
                yield _case(kind, table, opcodes if len(opcodes) < len(OPERATIONS) else None, handler)


def _case(kind: Kind, table: TableName | None, opcodes: list[str] | None, handler: Handler | None) -> Case:
    return Case(
        *kind, str(table) if table else None, opcodes, handler.name if handler else None, *_outcome(kind[0], handler)
    )


def _outcome(type: ErrorType, handler: Handler | None) -> tuple[Action, str]:
    if handler is None or handler.spec.action == Action.ABORT:
        return Action.ABORT, ""
    if type == ErrorType.CONNECTION:
        attempts, seconds = retry_allowance(handler)
        limit = "without limit" if handler.spec.action == Action.CONTINUE else f"{attempts} times"
        return Action.RETRY, f"{limit}, {seconds}s apart"
    if handler.spec.action == Action.RETRY:
        return Action.RETRY, "once"
    return Action.CONTINUE, f"up to {handler.spec.continue_max} times" if handler.spec.continue_max else ""


def _row(case: Case) -> list[object]:
    return [
        f"  {case.type}/{case.subtype}" if case.subtype else f"  {case.type}",
        " of ".join(filter(None, [", ".join(case.opcodes or ()), case.table])) or "any",
        plain(f"{case.action} {case.detail}".strip(), _COLOURS[case.action]),
        case.handler or plain("(none)", "dim"),
    ]
