"""Batching is invisible: at every batch size the target ends as the model says."""

import os
import random
from collections import Counter

import pytest

from headrace.policy.errors.exceptions import HeadraceError
from headrace.rows import NULL, Column, Relation
from headrace.spec.tables import TableName
from headrace.stream import pgoutput
from tests.support.databases import Database
from tests.support.in_process import Script, apply_script, lsn_of
from tests.support.model import COLUMNS, CONSTRAINTS, Model, Vector
from tests.support.pipeline import CONFLICTS

SEEDS = range(int(os.environ.get("BATCHING_SEEDS", "40")))
RELATIONS = {
    name: Relation(
        oid,
        TableName("public", name),
        name == "bag",
        tuple(Column(it, 23, -1, name == "bag" or it == "id") for it in columns),
    )
    for oid, (name, columns) in enumerate(COLUMNS.items(), 1)
}
TABLES = """
    CREATE TABLE parent (id int PRIMARY KEY, code int, n int);
    CREATE TABLE child (id int PRIMARY KEY, parent int, rank int);
    CREATE TABLE bag (a int, b int)
"""
AT_FIRST = {
    "parent": [(it, it, 1) for it in range(4)],
    "child": [(0, 0, 0), (1, 1, 1)],
    "bag": [(0, 0), (0, 0), (1, None)],
}


@pytest.fixture(scope="module")
def target(lab):
    database = Database(lab.target, "target")
    database.grant()
    yield database
    database.drop()


def generate_workload(chance):
    """Sound on the source, which has primary keys alone. Some are calm, so that the fast path gets to pass."""
    spread = chance.choice([5, 12, 1000])
    rows = {name: list(it) for name, it in AT_FIRST.items()}
    # The target may have a row that the source lacks, and lack one that it has.
    if chance.random() < 0.3:
        rows["parent"] = [*rows["parent"][:-1], (4, 4, 1)]

    def rarely(odd, usual):
        return odd if chance.random() < 1 / spread else usual

    def row(table, old):
        if table == "bag":
            return chance.randrange(2), rarely(3, chance.choice([0, 1, None]))
        free = chance.choice([it for it in range(len(rows[table]) + 3) if all(it != other[0] for other in rows[table])])
        key, fresh = rarely(free, old[0]) if old else free, chance.randrange(spread)
        unique = chance.choice([old[1 + (table == "child")], fresh]) if old else fresh
        if table == "parent":
            return key, rarely(None, unique), rarely(chance.choice([None, 9]), chance.randrange(8))
        return key, rarely(chance.randrange(9), chance.choice([None, *(it[0] for it in rows["parent"])])), unique

    def vector():
        table = chance.choice(["parent", "parent", "child", "child", "bag"])
        opcode = chance.choice("IIUUUD") if rows[table] else "I"
        old = None if opcode == "I" else chance.choice(rows[table])
        new = None if opcode == "D" else row(table, old)
        if old:
            rows[table].remove(old)
        rows[table] += [new] * (new is not None)
        return Vector(table, old, new)

    return [(number, [vector() for _ in range(chance.choice([1, 1, 2, 3, 6]))]) for number in range(12)]


def generate_handlers(chance):
    kinds = [{"type": "ANY_ERROR"}, {"type": "CONSTRAINT_VIOLATION", "tables": ["child"]}]
    kinds += [{"type": "CONSTRAINT_VIOLATION", "subtype": it} for it in ("PK", "FK", "CHECK")]
    handlers = []
    for kind in kinds:
        if chance.random() < (0.85 if kind is kinds[0] else 0.3):
            handler = kind | {"action": "CONTINUE" if chance.random() < 0.85 else "ABORT"}
            if handler["action"] == "CONTINUE" and chance.random() < 0.3:
                handler["continueMax"] = chance.randint(1, 5)
            if chance.random() < 0.2:
                handler["opcodes"] = chance.sample(["INSERT", "UPDATE", "DELETE"], 2)
            handlers.append(handler)
    return handlers


def encode(vector):
    def text(row):
        return row and [NULL if it is None else b"%d" % it for it in row]

    old = vector.old
    if old and vector.table != "bag":
        old = None if vector.new and vector.new[0] == old[0] else (old[0], None, None)
    return pgoutput.encode_change(
        ord(vector.opcode), RELATIONS[vector.table].oid.to_bytes(4), text(old), text(vector.new)
    )


def outcome_of(model):
    rows = {name: Counter(it) for name, it in model.rows.items()}
    records = [(lsn_of(number), *rest) for number, *rest in model.records]
    return rows, records, None if model.stopped_at is None else lsn_of(model.stopped_at)


def run(target, folder, constraints, handlers, script):
    filled = (f"INSERT INTO {name} VALUES {str(rows)[1:-1].replace('None', 'NULL')}" for name, rows in AT_FIRST.items())
    with target.connect() as connection:
        connection.execute("RESET ROLE; DROP TABLE IF EXISTS parent, child, bag; SET client_min_messages = error")
        if connection.execute("SELECT to_regnamespace('grdl')").fetchone()[0]:
            connection.execute(
                f"DELETE FROM grdl.positions; DELETE FROM grdl.replicated_tables; DELETE FROM {CONFLICTS}"
            )
        connection.execute(
            ";".join([f"SET ROLE {target.owner}", TABLES, *filled, *map(CONSTRAINTS.get, constraints), "RESET ROLE"])
        )
        stopped_at = None
        try:
            apply_script(folder, target.uri, handlers, script)
        except HeadraceError as error:
            assert error.report.vector, error.__cause__ or error
            stopped_at = int(error.report.vector.split(":")[0])
        rows = {name: Counter(connection.execute(f"TABLE {name}").fetchall()) for name in COLUMNS}
        columns = "gradely_id, change_vector_seq, error_code, error_handle_action"
        return rows, connection.execute(f"SELECT {columns} FROM {CONFLICTS} ORDER BY 1, 2").fetchall(), stopped_at


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_records_and_stopping_point_are_those_of_one_transaction_at_a_time(target, tmp_path, seed):
    chance = random.Random(seed)
    constraints = [name for name in CONSTRAINTS if chance.random() < 0.7]
    handlers, workload = generate_handlers(chance), generate_workload(chance)
    start = Model(set(constraints), handlers, AT_FIRST)
    encoded = [(number, [encode(it) for it in vectors]) for number, vectors in workload]

    for size in (1, 3, len(workload)):
        script, allowed = Script(RELATIONS.values()), [start]
        for first in range(0, len(workload), size):
            script.add_batch(encoded[first : first + size])
            batch = workload[first : first + size]
            lenient = [model.after_as_one(batch) for model in allowed] if size > 1 else []
            allowed = [model.after(batch) for model in allowed] + [it for it in lenient if it]
        assert run(target, tmp_path, constraints, handlers, script) in [outcome_of(it) for it in allowed], size

    script = Script(RELATIONS.values())
    for number, changes in encoded:
        script.add_in_pieces(number, changes, size=2)
    assert run(target, tmp_path, constraints, handlers, script) == outcome_of(start.after(workload))
