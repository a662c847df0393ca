"""A new mask leaves no clear value on the target, and may be shipped before its column."""

import subprocess

import pytest

MASK = {"name": "email", "formula": "md5(value)"}
COLUMNS = "id int, email text, n int"


def section(pipeline, module):
    return pipeline.spec["source"] if module == "capture" else pipeline.spec["targets"][0]


def dump(database):
    return subprocess.check_output(["pg_dump", database.superuser_uri], text=True)


@pytest.mark.parametrize("module", ["capture", "applier"])
def test_after_a_column_is_masked_a_dump_of_the_target_holds_none_of_its_clear_values(pipeline, module):
    rules = {
        "rewritten": [MASK],
        "dropped": [{"name": "email", "drop": True}],
        "moved": [MASK | {"to": "digest"}],
        "keyed_by_it": [MASK],
        "keeps_deleted": [MASK],
        "keyless_log": [MASK],
        "masked_weakly": [MASK],
    }
    for table in rules:
        key = {"keyed_by_it": ", PRIMARY KEY (email)", "keyless_log": ""}.get(table, ", PRIMARY KEY (id)")
        pipeline.both(f"CREATE TABLE {table} ({COLUMNS}{key})")
        pipeline.target(f"ALTER TABLE {table} ADD CONSTRAINT small CHECK (n < 100)")
        pipeline.source(f"INSERT INTO {table} SELECT g, 'private' || g, 1 FROM generate_series(1, 3) g")
    pipeline.target(
        "ALTER TABLE moved ADD digest text",
        "ALTER TABLE rewritten ADD shouted text GENERATED ALWAYS AS (upper(email)) STORED, ADD UNIQUE (email)",
    )
    pipeline.spec["source"]["tables"].append({"name": "keyless_log", "insertOnly": True})
    mappings = {table: {"table": table} for table in rules}
    mappings["keeps_deleted"]["skipOperations"] = ["DELETE"]
    mappings["masked_weakly"]["columns"] = [{"name": "email", "formula": "upper(value)"}]
    section(pipeline, module)["mappings"] = list(mappings.values())
    pipeline.handle("skip")
    pipeline.start()

    pipeline.target("UPDATE rewritten SET n = 2", "UPDATE dropped SET n = 2")
    pipeline.cli("resync", "--table", "rewritten", "--table", "dropped", "--yes")
    pipeline.await_rows("SELECT count(*) FROM grdl.displaced_rows", [(6,)])
    pipeline.source(
        "DELETE FROM keeps_deleted WHERE id = 3",
        "INSERT INTO rewritten VALUES (4, 'private1', 1); INSERT INTO dropped VALUES (4, 'private4', 100)",
        "DELETE FROM rewritten WHERE id = 4; DELETE FROM dropped WHERE id = 4",
    )
    pipeline.await_status(lambda it: it["skipped"] == 2)

    for table, columns in rules.items():
        mappings[table]["columns"] = columns
    pipeline.apply()
    pipeline.await_rows("SELECT count(*) FROM moved WHERE digest = md5('private' || id)", [(3,)])
    pipeline.await_sync("True")
    assert [it for it in dump(pipeline.target).lower().splitlines() if "private" in it] == []
    assert {it: len(pipeline.target(f"TABLE {it}")) for it in rules} == dict.fromkeys(rules, 3)
    pipeline.cli("verify")


def test_displaced_rows_are_listed_and_purged(pipeline):
    pipeline.both(*(f"CREATE TABLE {it} (id int PRIMARY KEY)" for it in "ab"))
    pipeline.start()
    pipeline.target("INSERT INTO a VALUES (1); INSERT INTO b VALUES (2), (3)")
    pipeline.cli("verify", "--repair", "--yes")
    [listed] = pipeline.cli_json("displaced", "list", "--table", "a")
    assert (listed["table"], listed["reason"], listed["row"]) == ("public.a", "removed", {"id": "1"})
    assert pipeline.cli_json("displaced", "purge", "--before", "1d", "--yes") == []
    assert [it["rows"] for it in pipeline.cli_json("displaced", "purge", "--dry-run")] == [1, 2]
    pipeline.cli("displaced", "purge", "--table", "b", "--yes")
    assert "public.a" in (printed := pipeline.cli("displaced", "list")) and "public.b" not in printed


@pytest.mark.parametrize("module", ["capture", "applier"])
def test_a_mask_waits_for_its_column_and_a_renamed_one_fails_closed(pipeline, module):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY)")
    pipeline.source("INSERT INTO t VALUES (1)")
    pipeline.start()
    section(pipeline, module)["mappings"] = [{"table": "t", "columns": [MASK]}]
    pipeline.apply()
    pipeline.source("INSERT INTO t VALUES (2)")
    pipeline.await_equal()
    assert [it["reason"] for it in pipeline.cli_json("check") if "email" in it["message"]] == ["MappingWaits"]

    pipeline.target("ALTER TABLE t ADD email text, ADD mail text")
    pipeline.source("ALTER TABLE t ADD email text DEFAULT 'private'", "INSERT INTO t VALUES (3)")
    pipeline.await_rows("SELECT count(*) FROM t WHERE email = md5('private')", [(3,)])
    pipeline.await_sync("True")

    pipeline.source("ALTER TABLE t RENAME email TO mail", "INSERT INTO t VALUES (4)")
    pipeline.await_abort("email")
    assert pipeline.target("SELECT count(mail) FROM t") == [(0,)]


def test_a_misspelt_mask_lets_no_new_column_out_and_unmasks_none(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY)")
    pipeline.target("ALTER TABLE t ADD email text", "CREATE TABLE later (id int PRIMARY KEY, email text)")
    pipeline.start()
    mask = MASK | {"name": "emial"}
    pipeline.spec["source"]["mappings"] = [{"table": "t", "columns": [mask]}, {"table": "later", "columns": [MASK]}]
    pipeline.apply()
    pipeline.await_sync("False", "waits for column emial", "waits for table public.later")
    pipeline.source(
        "ALTER TABLE t ADD email text; INSERT INTO t VALUES (1, 'private')",
        "CREATE TABLE later (id int PRIMARY KEY, email text); INSERT INTO later VALUES (1, 'private')",
    )
    pipeline.await_sync("False", "might mean email")
    pipeline.await_rows("SELECT email = md5('private') FROM later", [(True,)])

    mask["name"] = "email"
    pipeline.apply()
    pipeline.await_rows("SELECT email = md5('private') FROM t", [(True,)])
    mask["name"] = "emial"
    pipeline.apply()
    pipeline.await_abort("emial")
    assert "private" not in pipeline.cli("tail", "--from-beginning", "--no-follow")


def test_an_appliers_mapping_does_not_wait_for_a_column_that_was_dropped(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY, email text)")
    pipeline.spec["targets"][0]["mappings"] = [{"table": "t", "columns": [MASK]}]
    pipeline.start()
    pipeline.source("ALTER TABLE t DROP email", "INSERT INTO t VALUES (1)")
    assert pipeline.await_abort("email")["type"] == "DML_ERROR"
