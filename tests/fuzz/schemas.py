"""Tables of many shapes, and the SQL that creates them."""

from dataclasses import replace

from tests.fuzz.column_types import INTEGER_KEY, KEYS, SECOND_KEYS
from tests.fuzz.model import Column, Table

_IDENTITIES = {"primary": 8, "deferrable": 2, "index": 1, "other index": 1, "full": 2, "keyless": 3}
_INDEXES = {"plain": "(u)", "partial": "(u) WHERE v % 2 = 0", "expression": "((u::text || '!'))"}
_FOREIGN_KEY_ACTIONS = ("CASCADE", "SET NULL", "CASCADE DEFERRABLE INITIALLY DEFERRED")


def add_table(model, shape=None):
    shape = shape or model.pick({plain: 6, partitioned: 3, referring: 4, heir: 1, insert_only: 1})
    table = shape(model)
    model.tables.append(table)
    return table


def plain(model, identity=None, *, alterable=True):
    keys = [Column("id", model.pick(KEYS) if model.chance(0.5) else INTEGER_KEY)]
    if model.chance(0.25):
        keys.append(Column("id2", model.pick([it for it in SECOND_KEYS if alterable or not it.alterable])))
    table = Table(f"t{model.fresh()}", keys, identity or model.pick(_IDENTITIES))
    table.columns = [model.column(alterable=alterable) for _ in range(model.random.randint(1, 4))]
    if table.identity == "other index":
        table.unique = "plain"
    elif not table.keyless and model.chance(0.4):
        table.unique = model.pick([*_INDEXES, "deferrable"])
    if model.chance(0.2):
        # A virtual column in the replica identity would make the source's updates fail.
        virtual = model.version >= 18 and not is_full(table) and model.chance(0.5)
        table.computed.append(f"twice int GENERATED ALWAYS AS (n * 2) {'VIRTUAL' if virtual else 'STORED'}")
    table.has_users_code = model.chance(0.2)
    if model.chance(0.15):
        table.computed.append("ticket bigint GENERATED ALWAYS AS IDENTITY")
    return table


def partitioned(model):
    table = plain(model, model.pick({"primary": 6, "full": 1, "keyless": 2}))
    table.unique, table.flat_on_target = "", model.chance(0.15)
    # Before PostgreSQL 17 a partition does not share its parent's identity columns.
    table.computed = [it for it in table.computed if "IDENTITY" not in it]
    if "IDENTITY" in table.keys[0].type.sql:
        table.keys[0].type = INTEGER_KEY
    table.partitions = {part: f"{table.name}_{part}" for part in (1, 2, 3)}
    return table


def referring(model):
    table = plain(model)
    table.references = model.table(lambda it: _may_be_a_parent(it) and len(it.keys) == 1)
    table.on_delete = model.pick(_FOREIGN_KEY_ACTIONS)
    return table


def heir(model):
    parent = model.table(lambda it: _may_be_a_parent(it) and not (it.computed or it.mapped_in or it.references))
    if not parent:
        return plain(model)
    # The two share one list of columns, as DDL on the parent reaches the heir.
    return replace(parent, name=f"t{model.fresh()}", inherits=parent, numbers=[])


def insert_only(model):
    table = plain(model, model.pick(["primary", "none", "none"]), alterable=False)
    table.insert_only = True
    return table


def skipping(model):
    table = plain(model, model.pick(["primary", "keyless"]), alterable=False)
    table.skips_violations = True
    return table


def _may_be_a_parent(table):
    return table.identity == "primary" and table.alterable and not table.partitions


def is_full(table):
    return table.identity in ("deferrable", "full", "keyless")


def create(table, side):
    name, key = table.named(side), [it.name for it in table.keys] + ["part"] * bool(table.partitions)
    parts = [] if table.inherits else _columns(table, side)
    if table.merged and side == "target":
        key.insert(0, "region")
    if not table.keyless and table.identity != "index":
        parts.append(f"PRIMARY KEY ({', '.join(key)}){' DEFERRABLE' * (table.identity == 'deferrable')}")
    if table.unique == "deferrable":
        parts.append("UNIQUE (u) DEFERRABLE INITIALLY DEFERRED")
    is_split = table.partitions and not (side == "target" and table.flat_on_target)
    ending = f" INHERITS ({table.inherits.name})" if table.inherits else " PARTITION BY LIST (part)" * bool(is_split)
    statements = [f"CREATE TABLE {name} ({', '.join(parts)}){ending}"]

    if table.unique in _INDEXES:
        statements.append(f"CREATE UNIQUE INDEX {table.name}_u ON {name} {_INDEXES[table.unique]}")
    if table.identity == "index":
        statements.append(f"CREATE UNIQUE INDEX {table.name}_key ON {name} ({', '.join(key)})")
    if table.identity in ("index", "other index"):
        index = f"{table.name}_{'key' if table.identity == 'index' else 'u'}"
        statements.append(f"ALTER TABLE {name} REPLICA IDENTITY USING INDEX {index}")
    if is_full(table):
        statements.append(f"ALTER TABLE {name} REPLICA IDENTITY FULL")
    for part in table.partitions if is_split else ():
        statements += create_partition(table, part, side)
    return statements


def create_partition(table, part, side):
    creation = f"CREATE TABLE {table.partitions[part]} PARTITION OF {table.named(side)} FOR VALUES IN ({part})"
    return [creation, *identify_partition(table, part)]


def identify_partition(table, part):
    """Where there is a primary key, FULL is left on the root alone."""
    return [f"ALTER TABLE {table.partitions[part]} REPLICA IDENTITY FULL"] if table.keyless else []


def _columns(table, side):
    columns = [f"{it.name} {it.type.sql} NOT NULL" for it in table.keys] + [
        "n int",
        "v int" + " CHECK (is_sound(v))" * table.has_users_code,
    ]
    if table.partitions:
        columns.append("part int NOT NULL")
    if table.unique:
        columns.append("u int NOT NULL")
    if parent := table.references:
        key_type = parent.keys[0].type.sql.split(" GENERATED")[0]
        actions = f"ON UPDATE CASCADE ON DELETE {table.on_delete}"
        columns.append(f"parent {key_type} REFERENCES {parent.named(side)} {actions}")
    columns += [f"{it.name} {it.type.sql}" for it in table.columns]
    columns += [definition for it in table.mapped_columns if (definition := it.definition(side))]
    return columns + table.computed
