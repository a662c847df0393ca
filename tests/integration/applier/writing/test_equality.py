"""Two values are equal when PostgreSQL says so, with the operator and the collation that it would use itself."""

TYPES = """
    CREATE SCHEMA extras; CREATE EXTENSION citext SCHEMA extras; CREATE EXTENSION ltree SCHEMA extras;
    CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE TYPE mood AS ENUM ('a', 'b', 'c'); CREATE DOMAIN feeling AS mood; CREATE DOMAIN deep_feeling AS feeling
"""
SPELLINGS = {
    "citexts": ("extras.citext", "a", "A"),
    "collated": ("text COLLATE any_case", "a", "A"),
    "numerics": ("numeric", "1.0", "1.00"),
    "floats": ("float8", "0", "-0"),
    "intervals": ("interval", "1 day", "24 hours"),
}


def test_rows_are_found_and_checked_by_keys_of_any_type(pipeline):
    keys = {
        "feelings": ("feeling", "a", "b", "c"),
        "deep_feelings": ("deep_feeling", "a", "b", "c"),
        "mood_lists": ("feeling[]", "{a}", "{b}", "{c}"),
        "paths": ("extras.ltree", "a", "a.b", "a.c"),
    }
    pipeline.both(TYPES)
    for table, (kind, first, second, _) in keys.items():
        pipeline.both(
            f"CREATE TABLE {table} (k {kind} PRIMARY KEY, v int, u {kind} UNIQUE DEFERRABLE)",
            f"CREATE TABLE {table}_children (id int PRIMARY KEY, k {kind})",
            f"CREATE TABLE {table}_keyless (k {kind}, v int); ALTER TABLE {table}_keyless REPLICA IDENTITY FULL",
        )
        for name in (table, f"{table}_keyless"):
            pipeline.source(f"INSERT INTO {name} VALUES ('{first}', 1), ('{second}', 2)")
    # PostgreSQL allows no foreign key on a domain over an enum.
    pipeline.both(*(f"ALTER TABLE {it}_children ADD FOREIGN KEY (k) REFERENCES {it}" for it in ("mood_lists", "paths")))
    pipeline.start()
    for table, (_, first, _, third) in keys.items():
        for name in (table, f"{table}_keyless"):
            pipeline.source(
                f"UPDATE {name} SET v = v * 10",
                f"UPDATE {name} SET k = '{third}' WHERE v = 20",
                f"DELETE FROM {name} WHERE v = 20",
            )
        pipeline.source(f"UPDATE {table} SET u = k", f"INSERT INTO {table}_children VALUES (1, '{first}')")
    pipeline.await_equal()
    pipeline.cli("verify")


def test_a_foreign_key_holds_between_two_spellings_of_one_value(pipeline):
    pipeline.both(TYPES)
    for table, (kind, *_) in SPELLINGS.items():
        pipeline.both(f"CREATE TABLE {table} (k {kind} PRIMARY KEY)")
        pipeline.both(f"CREATE TABLE {table}_children (id int PRIMARY KEY, k {kind})")
        pipeline.target(f"ALTER TABLE {table}_children ADD FOREIGN KEY (k) REFERENCES {table}")
    pipeline.handle("skip")
    pipeline.start()
    for table, (_, one, other) in SPELLINGS.items():
        pipeline.source(f"INSERT INTO {table} VALUES ('{one}')", f"INSERT INTO {table}_children VALUES (1, '{other}')")
    pipeline.await_equal()
    pipeline.source(*(f"DELETE FROM {table}" for table in SPELLINGS))
    pipeline.await_catalogs_read()
    assert pipeline.conflicts() == [(table, "D", "F", "C") for table in SPELLINGS]


def test_a_row_inserted_under_another_spelling_of_a_deleted_key_is_kept(pipeline):
    pipeline.both(TYPES)
    for table, (kind, one, _) in SPELLINGS.items():
        pipeline.both(f"CREATE TABLE {table} (k {kind} PRIMARY KEY, v text)")
        pipeline.source(f"INSERT INTO {table} VALUES ('{one}', 'old')")
    pipeline.start()
    pipeline.target(*(f"DELETE FROM {table}" for table in SPELLINGS))
    with pipeline.one_batch():
        for table, (*_, other) in SPELLINGS.items():
            pipeline.source(f"DELETE FROM {table}", f"INSERT INTO {table} VALUES ('{other}', 'new')")
    pipeline.await_catalogs_read()
    assert {it: pipeline.target(f"SELECT v FROM {it}") for it in SPELLINGS} == {it: [("new",)] for it in SPELLINGS}


def test_repair_finds_a_row_on_the_source_by_its_keys_own_equality(pipeline):
    keys = {"paths": ("ltree", "top.a", "top.a"), "words": ("citext", "word", "WORD")}
    pipeline.both("CREATE EXTENSION ltree; CREATE EXTENSION citext")
    for table, (kind, _, _) in keys.items():
        pipeline.both(f"CREATE TABLE {table} (id {kind} PRIMARY KEY, n int)")
        pipeline.target(f"ALTER TABLE {table} ADD CONSTRAINT small CHECK (n < 100)")
    pipeline.handle("skip")
    pipeline.start()
    pipeline.source(*(f"INSERT INTO {table} VALUES ('{key}', 100)" for table, (_, key, _) in keys.items()))
    pipeline.await_status(lambda it: it["skipped"] == len(keys))
    pipeline.target(*(f"ALTER TABLE {it} DROP CONSTRAINT small" for it in keys))
    pipeline.source(*(f"UPDATE {table} SET id = '{key}'" for table, (_, _, key) in keys.items()))
    pipeline.cli("conflicts", "repair", "--yes")
    pipeline.await_equal()
