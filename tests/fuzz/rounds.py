"""From a seed to a script: the tables, and then a few rounds, each of one kind."""

import re

from tests.fuzz import ddl, mappings, schemas
from tests.fuzz.column_types import DEFINITIONS
from tests.fuzz.model import Model
from tests.fuzz.script import Round, Script, Step
from tests.fuzz.tampering import tampering
from tests.fuzz.transactions import fill, insert, transactions

ROUNDS_IN_A_SCRIPT = 3


def generate(seed, version):
    """`version` is that of the older server."""
    model = Model(seed, version)
    kinds = [model.pick(ROUNDS) for _ in range(ROUNDS_IN_A_SCRIPT)]
    # It must come first, as a copy that an earlier round caused could be laid at its door.
    if model.chance(0.1):
        kinds[0] = harmless
    setup = _tables(model, with_handler=conflicts in kinds, with_mask=masked in kinds)
    setup += [Step("lay_traps")] * model.chance(0.4)
    rounds = []
    for kind in kinds:
        steps, backlog = kind(model)
        rounds.append(Round(steps, backlog, verify=model.chance(0.2), mend=model.pick(["repair", "resync"])))
    # Drawn last, so that the rest of a seed's script does not depend on them.
    setup += [Step("small_ranges")] * model.chance(0.7)
    setup += [Step("audit", manifest={"every": "1s", "repair": model.chance(0.3)})] * model.chance(0.6)
    if kinds[0] is operations:
        setup.append(Step("write_during_copy"))
    return with_definitions(Script(seed, setup, rounds))


def with_definitions(script):
    """The script with those types and functions that it uses, and no others."""
    setup = [it for it in script.setup if not set(it.source) & set(DEFINITIONS.values())]
    steps = setup + [step for it in script.rounds for step in it.steps]
    words = set(re.findall(r"\w+", " ".join(sql for it in steps for sql in it.source + it.target)))
    words |= {"mood"} if "temper" in words else set()
    used = [Step("both", [sql], [sql]) for name, sql in DEFINITIONS.items() if name in words]
    return Script(script.seed, used + setup, script.rounds)


def _tables(model, with_handler, with_mask):
    schemas.add_table(model, lambda model: schemas.plain(model, "primary"))
    for _ in range(model.random.randint(2, 4)):
        table = schemas.add_table(model)
        if not table.inherits and model.chance(0.2):
            mappings.add_mapping(model, table)
    if with_mask:
        shape = model.pick([schemas.plain, schemas.partitioned, schemas.referring, schemas.insert_only])
        mappings.add_maskable_column(model, schemas.add_table(model, shape))
    if with_handler:
        schemas.add_table(model, schemas.skipping)
    if model.chance(0.12):
        mappings.add_merged_tables(model)
    return [_creation(model, table) for table in model.tables]


def _creation(model, table):
    source = schemas.create(table, "source") + fill(model, table, None if table.inherits else range(1, 7))
    target = schemas.create(table, "target")
    if table.merged:
        source.insert(0, f"CREATE SCHEMA {table.name.split('.')[0]}")
        target = [it.replace("CREATE TABLE", "CREATE TABLE IF NOT EXISTS") for it in target]
    return Step("both", source, target, manifest=mappings.manifest(table))


def _hold(model):
    return model.pick({"applier": 5, "modules": 4, "run": 1})


def _writes_and_ddl(model):
    steps = transactions(model, 8)
    for _ in range(model.random.randint(1, 4)):
        if model.chance(0.25):
            steps += model.pick([ddl.tighten, ddl.passing_column, lambda model: [ddl.harmless(model)]])(model)
        else:
            change = ddl.change(model)
            steps += [change.step(), *transactions(model, model.pick([0, 3, 6]), change.table)]
    return steps


def operations(model):
    steps = transactions(model, 40)
    # A resync passes over a table's deletes while it waits, and removes nothing from a merged one afterwards.
    resync = Step("resync", on=model.table(lambda it: not it.merged).name)
    choices = [Step("kill", on="capture"), Step("kill", on="applier"), resync, Step("start_verify")]
    for step in model.random.sample(choices, model.pick([1, 1, 2])):
        steps.insert(model.random.randrange(len(steps)), step)
    return steps, ""


def stale_resync(model):
    """The tables miss some changes, and are resynced while more come."""
    resyncs = [Step("resync", on=" ".join(it.name for it in model.tables if not it.merged))]
    steps = [Step("suspend"), *transactions(model, 30), *resyncs, Step("resume"), *transactions(model, 40)]
    if model.chance(0.3):
        steps.insert(-model.random.randrange(1, 30), Step("kill", on=model.pick(["capture", "applier"])))
    return steps, ""


def backlog_of_writes(model):
    return transactions(model, 40), _hold(model)


def live_ddl(model):
    return _writes_and_ddl(model), ""


def backlog_with_ddl(model):
    return _writes_and_ddl(model), _hold(model)


def one_side_first(model):
    def writes(focus):
        tables = [focus] if focus else model.tables
        return [Step("write", insert(model, it)) for it in tables] + transactions(model, model.pick([0, 4]), focus)

    before = transactions(model, 8)
    if model.chance(0.6):
        change = (model.chance(0.3) and ddl.widen_column(model)) or ddl.change(model)
        return [*before, change.step("one_side", "source"), *writes(change.table) * model.chance(0.8)], ""
    # The source is not yet altered when these run, so they are made before the model is.
    between = writes(None) * model.chance(0.8)
    return [*before, ddl.change(model).step("one_side", "target"), *between], ""


def tampered(model):
    return [*transactions(model, 15), tampering(model)], ""


def restored_target(model):
    steps = [*transactions(model, 5), Step("dump"), *transactions(model, 10), Step("restore")]
    return steps + (transactions(model, 5) if model.chance(0.5) else [Step("await_replayed")]), ""


def conflicts(model):
    table = model.table(lambda it: it.skips_violations)
    name = table.name
    rule = [f"ALTER TABLE {name} ADD CONSTRAINT bounded CHECK (v >= 0)", f"ALTER TABLE {name} DROP CONSTRAINT bounded"]
    steps = [Step("constrain", target=rule)]
    for _ in range(3):
        spoil = [f"UPDATE {name} SET v = -1000 WHERE n % 5 = {model.random.randrange(5)}"]
        steps.append(Step("write", spoil if model.chance(0.4) else insert(model, table, v="-1000")))
        steps += transactions(model, 3, table)
    # With none left, a later round can add the constraint again.
    ending = model.pick([f"DELETE FROM {name} WHERE v < 0", f"UPDATE {name} SET v = 1 WHERE v < 0"])
    return steps + [Step("write", [ending])] * model.chance(0.7), ""


def masked(model):
    table = model.table(lambda it: it.maskable)
    rule = {"name": table.maskable} | model.pick([{"drop": True}, {"to": table.maskable, "formula": "md5(value)"}])
    return [*transactions(model, 8, table), Step("mask", manifest=rule), *transactions(model, 8, table)], ""


def harmless(model):
    return [*(ddl.harmless(model) for _ in range(6)), Step("expect_no_copy")], ""


ROUNDS = {
    operations: 4,
    stale_resync: 3,
    backlog_of_writes: 3,
    live_ddl: 4,
    backlog_with_ddl: 4,
    one_side_first: 4,
    tampered: 3,
    restored_target: 1,
    conflicts: 1,
    masked: 1,
}
