"""Writes on the source. Each is valid whichever rows are there, so that few are refused even in a shrunk script."""

from tests.fuzz.script import Step


def transactions(model, count, focus=None):
    return [transaction(model, focus) for _ in range(count)]


def transaction(model, focus=None):
    statements = []
    for _ in range(model.pick([1, 1, 2, 3, 6])):
        table = focus if focus and model.chance(0.6) else model.table()
        written = _write(model, table)
        if model.chance(0.15):
            ending = model.pick(["RELEASE s", "ROLLBACK TO s"])
            written = ["; ".join(["SAVEPOINT s", *written, ending])]
        statements += written
    return Step("write", statements)


def _write(model, table):
    write = insert if table.insert_only else model.pick(WRITES)
    return write(model, table) or insert(model, table)


def _value(model, column):
    return "NULL" if model.chance(0.15) else model.pick(column.type.values)


def _key(model, table, number):
    return {it.name: model.pick(it.type.values).format(number) for it in table.keys} | {"n": str(number)}


def _others(model, table):
    values = {"v": str(model.random.randrange(10))}
    if table.partitions:
        values["part"] = str(model.pick(list(table.partitions)))
    if parent := table.references:
        values["parent"] = f"(SELECT id FROM ONLY {parent.name} ORDER BY n OFFSET {model.random.randrange(4)} LIMIT 1)"
    mapped = [it.incoming for it in table.mapped_columns if it.incoming]
    return values | {it.name: _value(model, it) for it in table.columns + mapped}


def _row(model, table, number):
    unique = {"u": f"{model.fresh() * 1000} + {number} % 1000"} if table.unique else {}
    return _key(model, table, number) | unique | _others(model, table)


def _into(name, row):
    return f"INSERT INTO {name} ({', '.join(row)}) SELECT {', '.join(row.values())}"


def _set(values):
    return ", ".join(f"{name} = {value}" for name, value in values.items())


def _known(model, table):
    return model.pick(table.numbers[-12:]) or model.fresh()


def _new(model, table):
    table.numbers.append(model.fresh())
    return table.numbers[-1]


def _some_rows(model, table):
    if table.keyless and model.chance(0.3):
        # One of several identical rows.
        first = f"SELECT tableoid, ctid FROM {table.name} WHERE n = {_known(model, table)} LIMIT 1"
        return f"(tableoid, ctid) = ({first})"
    return f"n = {_known(model, table)}" if model.chance(0.5) else f"n % 4 = {model.random.randrange(4)}"


def _is_free(table, number):
    return f"NOT EXISTS (SELECT FROM {table.name} WHERE n = {number})"


def fill(model, table, numbers=None, *, into=None, **given):
    numbers = list(numbers or (model.fresh() for _ in range(model.pick([2, 3, 8, 30]))))
    table.numbers += numbers
    row = _row(model, table, "g") | given
    return [f"{_into(into or table.name, row)} FROM generate_series({numbers[0]}, {numbers[-1]}) g"]


def insert(model, table, **given):
    statement = _into(table.name, _row(model, table, _new(model, table)) | given)
    return [statement + " FROM generate_series(1, 3)" * (table.keyless and model.chance(0.4))]


def insert_again(model, table):
    number = _known(model, table)
    statement = f"{_into(table.name, _row(model, table, number))} WHERE {_is_free(table, number)}"
    return [f"DELETE FROM {table.name} WHERE n = {number}"] * model.chance(0.6) + [statement]


def update(model, table):
    values = list(_others(model, table).items())
    chosen = dict(model.random.sample(values, model.random.randint(1, min(3, len(values)))))
    return [f"UPDATE {table.name} SET {_set(chosen)} WHERE {_some_rows(model, table)}"]


def update_all(model, table):
    """It leaves the large values alone, so they are not sent."""
    return [f"UPDATE {table.name} SET v = v + {model.pick([0, 1, 1])}"] * model.pick([1, 1, 3])


def delete(model, table):
    return [f"DELETE FROM {table.name} WHERE {_some_rows(model, table)}"]


def _move(model, table, old, new):
    return f"UPDATE {table.name} SET {_set(_key(model, table, new))} WHERE n = {old}"


def change_key(model, table):
    old, new = _known(model, table), _known(model, table) if model.chance(0.4) else _new(model, table)
    return [_move(model, table, old, new) + f" AND {_is_free(table, new)}" * (old != new)]


def swap_keys(model, table):
    one, other, spare = _known(model, table), _known(model, table), model.fresh()
    if table.identity == "deferrable":
        key = _key(model, table, f"({one + other} - n)")
        return [f"UPDATE {table.name} SET {_set(key)} WHERE n IN ({one}, {other})"]
    return [_move(model, table, *move) for move in ((one, spare), (other, one), (spare, other))]


def hand_over_unique_value(model, table):
    one, other = _known(model, table), _known(model, table)
    if not table.unique or one == other:
        return None
    name, both = table.name, f"n IN ({one}, {other})"
    if table.unique == "deferrable":
        return [f"UPDATE {name} SET u = (SELECT min(u) + max(u) FROM {name} WHERE {both}) - u WHERE {both}"]
    freed = f"coalesce((SELECT -u FROM {name} WHERE n = {one}), u)"
    statements = [f"u = -u WHERE n = {one}", f"u = {freed} WHERE n = {other}", f"u = {model.fresh()} WHERE n = {one}"]
    return [f"UPDATE {name} SET {it}" for it in statements]


def merge(model, table):
    numbers = sorted({_known(model, table), _known(model, table), _new(model, table)})
    row = _row(model, table, "g")
    return [
        f"MERGE INTO {table.name} USING unnest(ARRAY{numbers}) g ON n = g"
        " WHEN MATCHED AND v % 3 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET v = v + 1"
        f" WHEN NOT MATCHED THEN INSERT ({', '.join(row)}) VALUES ({', '.join(row.values())})"
    ]


def truncate(model, table):
    if table.merged:
        return None
    # PostgreSQL refuses to truncate a table that has deferred checks pending.
    return [f"SET CONSTRAINTS ALL IMMEDIATE; TRUNCATE {table.name} CASCADE", *fill(model, table)]


WRITES = {
    insert: 5,
    fill: 1,
    insert_again: 3,
    update: 6,
    update_all: 1,
    delete: 2,
    change_key: 3,
    swap_keys: 2,
    hand_over_unique_value: 3,
    merge: 2,
    truncate: 0.7,
}
