"""One graph for each error in data, whose targets meet it under different handlers.

Row 1 is copied, and row 2 streamed, before anything is wrong. Then come a transaction of rows 3, 4 and 5, and one of
row 6. Row 4 is the bad one, or else every row from 3 on.
"""

from tests.e2e.stage import MARKER

LONG_NOTE = MARKER + "x" * 200
DIVIDE_BY_ZERO = [{"table": "public.items", "columns": [{"name": "amount", "formula": "value/0"}]}]
_UNDER_ANY = {"any-abort": ("ANY_ERROR", "ABORT"), "any-continue": ("ANY_ERROR", "CONTINUE")}


def stage_faults(stage):
    """Starts the graphs, and makes each fault happen."""
    faults = {
        **_formula(stage),
        **_dropped_column(stage),
        **_added_column(stage),
        **_constraint(stage, "unique", "CHECK", "ADD CONSTRAINT rule UNIQUE (code)", "code", f"'{MARKER}1'"),
        **_constraint(stage, "foreign", "FK", "ADD CONSTRAINT rule FOREIGN KEY (parent) REFERENCES items", "parent", 9),
        **_constraint(stage, "required", "CHECK", "ALTER code SET NOT NULL", "code", "NULL"),
    }
    stage.start()
    for graph in faults:
        graph.insert(2)
    for graph, cause in faults.items():
        graph.wait_row(2)
        cause()
        graph.insert(6)


def insert_with_bad_row(graph, column, value):
    usual = "note || id" if column == "code" else "NULL"
    graph.insert(3, 4, 5, note=f"'{LONG_NOTE}'", **{column: f"CASE id WHEN 4 THEN {value} ELSE {usual} END"})


def _graph(stage, name, handlers, **spec):
    """`handlers` gives each target's type and action, and names the handler too."""
    graph = stage.add_items(name, list(handlers))
    for target, (type, action) in handlers.items():
        graph.handle(target, "applier-target", type, action, target=target, **({} if type == "ANY_ERROR" else spec))
    return graph


def _formula(stage):
    """NULL divided by zero is NULL, so only a row that has an amount fails."""
    graph = _graph(stage, "formula", {"continue": ("TRANSFORMATION_ERROR", "CONTINUE"), **_UNDER_ANY})
    for target in graph.spec["targets"]:
        target["mappings"] = DIVIDE_BY_ZERO
    return {graph: lambda: insert_with_bad_row(graph, "amount", 7)}


def _constraint(stage, name, subtype, alteration, column, value):
    own = {action.lower(): ("CONSTRAINT_VIOLATION", action) for action in ("ABORT", "CONTINUE")}
    graph = _graph(stage, name, own | _UNDER_ANY, subtype=subtype)
    graph.target_spec("continue")["options"] = {"save.skipped.tx.to.kafka": True}
    for database in graph.targets.values():
        database(f"ALTER TABLE items {alteration}")
    return {graph: lambda: insert_with_bad_row(graph, column, value)}


def _dropped_column(stage):
    own = dict.fromkeys(["names", "requires", "lacks", "unaffected"], ("DML_ERROR", "ABORT"))
    graph = _graph(stage, "dropped", own | _UNDER_ANY)
    graph.target_spec("names")["mappings"] = [
        {"table": "public.items", "columns": [{"name": "note", "formula": "upper(value)"}]}
    ]
    graph.targets["requires"]("ALTER TABLE items ALTER note DROP DEFAULT, ALTER note SET NOT NULL")

    def cause():
        for target in ("lacks", *_UNDER_ANY):
            graph.targets[target]("ALTER TABLE items DROP code")
        graph.source("ALTER TABLE items DROP note")
        graph.insert(3, 4, 5)

    return {graph: cause}


def _added_column(stage):
    graph = _graph(stage, "added", dict.fromkeys(["has-it", "lacks"], ("DML_ERROR", "RETRY")))

    def cause():
        for database in (graph.targets["has-it"], graph.source):
            database("ALTER TABLE items ADD colour text")
        graph.insert(3, 4, 5, colour="note")

    return {graph: cause}
