"""A value is never rounded or cut short to fit the target's type, unless a formula makes it."""

from typing import NamedTuple


class Narrowing(NamedTuple):
    source: str
    target: str
    survives: str
    is_lost: str


NARROWINGS = {
    "scale": Narrowing("numeric(12, 4)", "numeric(8, 2)", "1.2300", "1.2345"),
    "floats": Narrowing("float8", "float4", "0.5", "0.1234567890123"),
    "days": Narrowing("timestamp", "date", "2024-01-02 00:00", "2024-01-02 03:04"),
    "zoned_days": Narrowing("timestamptz", "date", "2024-01-02 00:00+00", "2024-01-02 03:04+00"),
    "seconds": Narrowing("timestamptz", "timestamptz(0)", "2024-01-02 03:04:05+00", "2024-01-02 03:04:05.678+00"),
    "spaces": Narrowing("text", "varchar(3)", "ab ", "abc  "),
    "arrays": Narrowing("numeric[]", "numeric(8, 2)[]", "{1.23,NULL}", "{1.23,1.2345}"),
    "domains": Narrowing("numeric", "price", "1.23", "1.2345"),
    "domain_arrays": Narrowing("float8[]", "ratio[]", "{0.5}", "{0.5,0.1234567890123}"),
}


def create_narrowings(pipeline):
    pipeline.target("CREATE DOMAIN price AS numeric(8, 2); CREATE DOMAIN ratio AS float4")
    for table, it in NARROWINGS.items():
        pipeline.source(f"CREATE TABLE {table} (id int PRIMARY KEY, v {it.source})")
        pipeline.target(f"CREATE TABLE {table} (id int PRIMARY KEY, v {it.target})")


def for_each(statement):
    return [statement.format(table=table, **it._asdict()) for table, it in NARROWINGS.items()]


def test_only_values_that_survive_the_targets_type_are_written(pipeline):
    def written():
        query = "SELECT id, v::text = '{survives}'::{source}::{target}::text FROM {table} ORDER BY id"
        return dict(zip(NARROWINGS, map(pipeline.target, for_each(query)), strict=True))

    create_narrowings(pipeline)
    pipeline.source(*for_each("INSERT INTO {table} VALUES (1, '{survives}'), (2, '{is_lost}')"))
    pipeline.handle("skip", type="ANY_ERROR")
    pipeline.start()
    assert written() == {table: [(1, True)] for table in NARROWINGS}

    pipeline.source(
        *for_each("INSERT INTO {table} VALUES (3, '{survives}'), (4, '{is_lost}')"),
        *for_each("UPDATE {table} SET v = '{is_lost}' WHERE id = 1"),
    )
    pipeline.await_catalogs_read()
    assert written() == {table: [(1, True), (3, True)] for table in NARROWINGS}
    assert sorted(pipeline.conflicts("table_name, opcode, error_code")) == [
        (table, opcode, "D") for table in sorted(NARROWINGS) for opcode in "IIU"
    ]

    pipeline.target(*for_each("DELETE FROM {table} WHERE id = 3"))
    pipeline.cli("resync", "--yes")
    pipeline.await_rows("SELECT count(*) FROM scale WHERE id = 3", [(1,)])
    pipeline.await_catalogs_read()
    assert written() == {table: [(1, True), (3, True)] for table in NARROWINGS}


def test_verify_never_compares_through_a_cast_that_loses_something(pipeline):
    create_narrowings(pipeline)
    rows = "VALUES (1, '{survives}'::{source}), (2, '{is_lost}')"
    pipeline.source(*for_each(f"INSERT INTO {{table}} {rows}"))
    pipeline.target(*for_each(f"INSERT INTO {{table}} SELECT id, v::{{target}} FROM ({rows}) given (id, v)"))
    pipeline.spec["targets"][0]["initialCopy"] = False
    pipeline.start()
    found = pipeline.cli_json("verify", expect=1)
    assert {it["table"]: [(row["key"]["id"], row["kind"]) for row in it["sample"]] for it in found} == {
        f"public.{table}": [("2", "different")] for table in NARROWINGS
    }


def test_a_value_that_would_be_rounded_aborts_with_its_table_and_column(pipeline):
    def widen_after_the_abort(table):
        assert pipeline.await_abort(table, "amount")["type"] == "DML_ERROR"
        assert pipeline.target(f"SELECT FROM {table} WHERE id = 2") == []
        pipeline.target(widen.format(table))
        pipeline.cli("resume")
        pipeline.await_rows(f"SELECT amount::text FROM {table} WHERE id = 2", [("1.2345",)])

    create = "CREATE TABLE {} (id int PRIMARY KEY, amount numeric(8, 2))"
    widen, insert = "ALTER TABLE {} ALTER amount TYPE numeric(12, 4)", "INSERT INTO {} VALUES (2, 1.2345)"
    pipeline.both(create.format("streamed"), create.format("resynced"))
    pipeline.source("INSERT INTO streamed VALUES (1, 1.23); INSERT INTO resynced VALUES (1, 1.23)")
    pipeline.start()
    pipeline.source(widen.format("streamed"))
    pipeline.await_catalogs_read()
    pipeline.source(insert.format("streamed"))
    widen_after_the_abort("streamed")

    pipeline.source("ALTER TABLE resynced ALTER id TYPE int USING 2, ALTER amount TYPE numeric(12, 4) USING 1.2345")
    widen_after_the_abort("resynced")

    pipeline.target(create.format("copied"))
    pipeline.source("; ".join(it.format("copied") for it in (create, widen, insert)))
    widen_after_the_abort("copied")


def test_a_formulas_result_is_rounded_as_in_sql(pipeline):
    tables = ("in_capture", "in_applier")
    pipeline.source(*(f"CREATE TABLE {it} (id int PRIMARY KEY, v numeric)" for it in tables))
    pipeline.target(*(f"CREATE TABLE {it} (id int PRIMARY KEY, v numeric(8, 2))" for it in tables))
    pipeline.source(*(f"INSERT INTO {it} VALUES (1, 1)" for it in tables))
    for side, table in zip((pipeline.spec["source"], pipeline.spec["targets"][0]), tables, strict=True):
        side["mappings"] = [{"table": table, "columns": [{"name": "v", "formula": "value / 3"}]}]
    pipeline.start()
    pipeline.source(*(f"INSERT INTO {it} VALUES (2, 2)" for it in tables))
    for table in tables:
        pipeline.await_rows(f"SELECT v::text FROM {table} ORDER BY id", [("0.33",), ("0.67",)])
    pipeline.cli("verify")
