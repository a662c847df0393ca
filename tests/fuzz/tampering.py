"""Changes to one side's rows that the stream does not carry, and that the other side never gets.

One is always the last step of its round: a write after it could rightly abort, on a key that only the target has.
"""

from tests.fuzz import ddl, schemas
from tests.fuzz.model import SIDES
from tests.fuzz.script import Step


def tampering(model):
    while not (step := model.pick(TAMPERINGS)(model)):
        pass
    return step


def _on(side, *statements):
    return Step("tamper", **{side: list(statements)})


def swap_labels(model):
    if not ddl.uses(model, "mood", "temper"):
        return None
    one, other = model.random.sample(model.labels, 2)
    moves = ((one, "spare"), (other, one), ("spare", other))
    return _on(model.pick(SIDES), *(f"ALTER TYPE mood RENAME VALUE '{old}' TO '{new}'" for old, new in moves))


def empty_partition(model):
    if not (table := model.table(lambda it: it.partitions)):
        return None
    side, part = "source" if table.flat_on_target else model.pick(SIDES), model.pick(list(table.partitions))
    if model.chance(0.6):
        return _on(side, f"TRUNCATE {table.partitions[part]}")
    return _on(side, f"DROP TABLE {table.partitions[part]}", *schemas.create_partition(table, part, side))


def truncate_target(model):
    return _on("target", f"TRUNCATE {model.table().named('target')} CASCADE")


def rewrite(model):
    table, side = model.table(lambda it: it.alterable), model.pick(SIDES)
    return table and _on(side, f"ALTER TABLE {table.named(side)} ALTER v TYPE int USING v + 2")


def recreate_target(model):
    table = model.table(lambda it: it.alterable and not model.has_dependants(it))
    return table and _on("target", f"DROP TABLE {table.named('target')}", *schemas.create(table, "target"))


def empty_column(model):
    (table, column), side = ddl.some_column(model), model.pick(SIDES)
    if not table:
        return None
    return _on(side, f"ALTER TABLE {table.named(side)} DROP {column.name}, ADD {column.name} {column.type.sql}")


def edit_by_hand(model):
    if not (table := model.table(lambda it: it.alterable and not model.has_dependants(it))):
        return None
    name = table.named("target")
    edits = [f"UPDATE {name} SET v = v + 1", f"DELETE FROM {name}"]
    return Step("edit", target=[f"{model.pick(edits)} WHERE n = (SELECT min(n) FROM {name})"])


TAMPERINGS = {
    swap_labels: 3,
    empty_partition: 3,
    truncate_target: 1,
    rewrite: 1,
    recreate_target: 1,
    empty_column: 1,
    edit_by_hand: 4,
}
