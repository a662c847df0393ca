"""Schema changes that both sides get sooner or later. Each brings the model up to date, or gives None if none fits."""

from dataclasses import dataclass

from tests.fuzz import schemas, transactions
from tests.fuzz.column_types import INTEGER, TEXT, TIMESTAMPTZ, WIDER
from tests.fuzz.model import SIDES, Table
from tests.fuzz.script import Step


@dataclass
class Change:
    source: list[str]
    target: list[str]
    table: Table | None = None
    """The one that is worth writing to afterwards."""

    def step(self, do="both", on=""):
        return Step(do, self.source, self.target, on)


def change(model):
    while not (found := model.pick(CHANGES)(model)):
        pass
    return found


def each_side(table, *templates):
    return Change(*([it.replace("$table", table.named(side)) for it in templates] for side in SIDES), table)


def alter(table, *actions):
    return each_side(table, *(f"ALTER TABLE $table {it}" for it in actions))


def _everywhere(statement):
    return Change([statement], [statement])


def some_column(model, fits=lambda column: True):
    found = [(table, it) for table in model.tables if table.alterable for it in table.columns if fits(it)]
    return model.pick(found) or (None, None)


def add_column(model):
    if not (table := model.table(lambda it: it.alterable)):
        return None
    column, default = model.column(), model.pick(["none", "constant", "dropped", "dropped", "volatile"])
    table.columns.append(column)
    if default == "volatile":
        column.type = TIMESTAMPTZ
        return alter(table, f"ADD {column.name} timestamptz DEFAULT {model.pick(['now()', 'clock_timestamp()'])}")
    added = f"ADD {column.name} {column.type.sql}" + f" DEFAULT {model.pick(column.type.values)}" * (default != "none")
    return alter(table, added, *[f"ALTER {column.name} DROP DEFAULT"] * (default == "dropped"))


def drop_column(model):
    table, column = some_column(model)
    if not table:
        return None
    if model.chance(0.3):
        return alter(table, f"DROP {column.name}", f"ADD {column.name} {column.type.sql}")
    table.columns.remove(column)
    return alter(table, f"DROP {column.name}")


def rename_column(model):
    table, column = some_column(model)
    if not table:
        return None
    old, column.name = column.name, f"c{model.fresh()}"
    return alter(table, f"RENAME {old} TO {column.name}")


def widen_column(model):
    table, column = some_column(model, lambda it: it.type in WIDER)
    if not table:
        return None
    column.type = WIDER[column.type]
    return alter(table, f"ALTER {column.name} TYPE {column.type.sql}")


def convert_column(model):
    table, column = some_column(model)
    if not table:
        return None
    column.type, using = model.pick([(TEXT, f"{column.name}::text"), (INTEGER, f"length({column.name}::text)")])
    return alter(table, f"ALTER {column.name} DROP DEFAULT, ALTER {column.name} TYPE {column.type.sql} USING {using}")


def rewrite_values(model):
    table = model.table(lambda it: it.alterable)
    return table and alter(table, "ALTER v TYPE int USING v + 2")


def _unnamed_in_manifest(model, *, alone=False):
    return model.table(lambda it: it.alterable and not it.mapped_in and not (alone and model.has_dependants(it)))


def create_table(model):
    table = schemas.add_table(model, model.pick([schemas.plain, schemas.partitioned, schemas.referring]))
    return Change(schemas.create(table, "source") + transactions.fill(model, table), schemas.create(table, "target"))


def rename_table(model):
    if not (table := _unnamed_in_manifest(model)):
        return None
    old, table.name = table.name, f"{table.name}_{model.fresh()}"
    return each_side(table, f"ALTER TABLE {old} RENAME TO $table")


def drop_table(model):
    if len(model.tables) < 3 or not (table := _unnamed_in_manifest(model, alone=True)):
        return None
    model.tables.remove(table)
    return _everywhere(f"DROP TABLE {table.name}")


def recreate_table(model):
    if not (table := _unnamed_in_manifest(model, alone=True)):
        return None
    source, target = ([f"DROP TABLE {table.name}", *schemas.create(table, side)] for side in SIDES)
    return Change(source + transactions.fill(model, table), target, table)


def _partitioned(model):
    return model.table(lambda it: it.partitions and not it.flat_on_target)


def _new_partition(model, table):
    part = model.fresh()
    table.partitions[part] = f"{table.name}_{part}"
    return part


def add_empty_partition(model):
    if not (table := _partitioned(model)):
        return None
    part = _new_partition(model, table)
    return Change(*(schemas.create_partition(table, part, side) for side in SIDES), table)


def add_filled_partition(model):
    if not (table := _partitioned(model)):
        return None
    part = _new_partition(model, table)
    name = table.partitions[part]
    rows = transactions.fill(model, table, into=name, part=str(part))
    if model.chance(0.5):
        rows = [f"SAVEPOINT s; {rows[0]}; RELEASE s"]
    if model.chance(0.3):
        source = schemas.create_partition(table, part, "source") + rows
    else:
        like = f"CREATE TABLE {name} (LIKE {table.name} INCLUDING CONSTRAINTS INCLUDING GENERATED)"
        attach = f"ALTER TABLE {table.name} ATTACH PARTITION {name} FOR VALUES IN ({part})"
        source = [like, *schemas.identify_partition(table, part), *rows, attach]
    return Change(source, schemas.create_partition(table, part, "target"), table)


def remove_partition(model):
    if not (table := _partitioned(model)) or len(table.partitions) < 2:
        return None
    name = table.partitions.pop(model.pick(list(table.partitions)))
    # A partition that is detached from a mapped table would need a mapping of its own.
    detaches = model.chance(0.6) and not table.mapped_in
    return alter(table, f"DETACH PARTITION {name}") if detaches else each_side(table, f"DROP TABLE {name}")


def uses(model, *types):
    return any(it.type.sql.startswith(types) for table in model.tables for it in table.columns + table.keys)


def add_label(model):
    if not uses(model, "mood", "temper"):
        return None
    model.labels.append(f"label {model.fresh()}")
    return _everywhere(f"ALTER TYPE mood ADD VALUE '{model.labels[-1]}' BEFORE '{model.pick(model.labels[:-1])}'")


def rename_label(model):
    if not uses(model, "mood", "temper"):
        return None
    model.labels.append(f"label {model.fresh()}")
    return _everywhere(f"ALTER TYPE mood RENAME VALUE '{model.labels.pop(0)}' TO '{model.labels[-1]}'")


def alter_composite(model):
    action = model.pick([f"ADD ATTRIBUTE a{model.fresh()} int", "DROP ATTRIBUTE b, ADD ATTRIBUTE b text"])
    return _everywhere(f"ALTER TYPE pair {action}") if uses(model, "pair") else None


CHANGES = {
    add_column: 5,
    drop_column: 2,
    rename_column: 2,
    widen_column: 4,
    convert_column: 1,
    rewrite_values: 1,
    create_table: 1,
    rename_table: 1,
    drop_table: 1,
    recreate_table: 1,
    add_empty_partition: 1,
    add_filled_partition: 3,
    remove_partition: 2,
    add_label: 1,
    rename_label: 3,
    alter_composite: 2,
}


def tighten(model):
    """A constraint that the rows meet now, though they did not a moment ago."""
    if not (table := model.table(lambda it: it.alterable)):
        return []
    banned = model.fresh() * 1000
    writes = [Step("write", [f"UPDATE {table.name} SET v = {value} WHERE n % 2 = 0"]) for value in (banned, 0)]
    return [*writes, alter(table, f"ADD CHECK (v <> {banned})").step()]


def passing_column(model):
    """Its values differ between the sides. It goes again, as nothing may replace the rows of an insertOnly table."""
    if not (table := model.table(lambda it: it.insert_only)):
        return []
    column = f"c{model.fresh()}"
    added = alter(table, f"ADD {column} timestamptz DEFAULT now()")
    return [added.step(), Step("await_noticed"), alter(table, f"DROP {column}").step()]


def harmless(model):
    """One that changes no row, and so must cause no copy."""
    if model.chance(0.3) and (found := model.pick([add_empty_partition, add_label])(model)):
        return found.step()
    table, side = model.table(), model.pick(SIDES)
    name = table.named(side)
    index = f"{name.split('.')[-1]}_{model.fresh()}"
    statements = model.pick(
        [
            [f"VACUUM FULL {name}"],
            [f"REINDEX TABLE {name}"],
            [f"ANALYZE {name}"],
            [f"CREATE INDEX ON {name} (v) WHERE n > 3"],
            [f"CREATE INDEX {index} ON {name} (n)", f"CLUSTER {name} USING {index}"],
        ]
    )
    return Step("maintain", **{side: statements})
