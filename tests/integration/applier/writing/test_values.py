"""Values of every type arrive as they left, by copy and by both paths, as PostgreSQL itself judges."""

import random

import pytest
from psycopg import sql

from tests.support.row_by_row import ONE_BY_ONE

OWN_TYPES = """
    CREATE TYPE mood AS ENUM ('sad', 'so, "so"', 'NULL');
    CREATE DOMAIN short AS varchar(40) CHECK (VALUE <> 'no');
    CREATE DOMAIN shorter AS short;
    CREATE TYPE pair AS (a text, b int[], c mood);
    CREATE TYPE words AS RANGE (subtype = text);
    CREATE TABLE "Named" (id int PRIMARY KEY)
"""
EDGES = {
    "bool": ["t", "f"],
    "int2": ["-32768"],
    "int8": ["9007199254740993", "-9223372036854775808"],
    "numeric": ["1e-30", "NaN", "1.500", "Infinity", "-0.0"],
    "numeric(9,2)": ["1.5"],
    "float4": ["1.17549435e-38", "NaN", "-0"],
    "float8": ["1.7976931348623157e308", "0.30000000000000004", "-Infinity"],
    "money": ["-1234.56"],
    "char(5)": ["a", " b "],
    '"char"': ["a", "\\351"],
    "name": ["Näme"],
    "bytea": ["\\x00ff5c", "\\x"],
    "date": ["2024-02-03", "0044-03-15 BC", "infinity"],
    "time": ["24:00", "00:00:00.000001"],
    "timetz": ["12:00+05:45"],
    "timestamp": ["-infinity", "2024-02-03 04:05:06.789012"],
    "timestamptz": ["1883-11-18 12:00:00 America/New_York", "294276-12-31 23:59:59+00"],
    "interval": ["-1 day -2 hours", "1 year -2 mons 3 days -00:00:04.5"],
    "interval day to second(1)": ["1 day 02:03:04.5"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "json": ['{"a":  1,\n "a": 2e400}', "null"],
    "jsonb": ['{"a": [1.0, "\\\\N\\t"]}', '"x"'],
    "jsonpath": ["$.a ? (@ > 1)"],
    "xml": ["<a b='c'>\t&amp;</a>", "plain <b/> content"],
    "inet": ["192.0.2.1", "2001:db8::/33"],
    "cidr": ["192.0.2.0/24"],
    "macaddr": ["08:00:2b:01:02:03"],
    "macaddr8": ["08:00:2b:01:02:03:04:05"],
    "bit(3)": ["101"],
    "varbit": ["", "10"],
    "tsvector": ["'a b':1A 'c\\\\'"],
    "tsquery": ["a & !(b <-> c:*)"],
    "point": ["(1.5,NaN)"],
    "line": ["{1,2,3}"],
    "lseg": ["[(0,0),(1,1)]"],
    "box": ["(1,1),(0,0)"],
    "path": ["[(0,0),(1,1)]", "((0,0),(1,1),(2,0))"],
    "polygon": ["((0,0),(1,1),(2,0))"],
    "circle": ["<(0,0),0.1>"],
    "int4range": ["empty", "[1,)"],
    "tstzrange": ["[2024-02-03,infinity]"],
    "datemultirange": ["{[2024-02-03,2024-03-02), [2025-01-01,)}", "{}"],
    "pg_lsn": ["16/B374D848"],
    "pg_snapshot": ["10:20:10,14"],
    "oid": ["4294967295"],
    "xid": ["7"],
    "xid8": ["18446744073709551615"],
    "cid": ["3"],
    "tid": ["(1,2)"],
    "int2vector": ["1 2"],
    "regclass": ['"Named"', "-"],
    "regtype": ["mood", "integer[]"],
    "regconfig": ["english"],
    "int[]": ["{}", "[0:1][2:3]={{1,NULL},{3,4}}"],
    "box[]": ["{(1,1),(0,0);(2,2),(1,1)}"],
    "mood": ['so, "so"', "NULL"],
    "mood[]": ['{sad,"NULL",NULL}'],
    "pair": ['("a,""b""","{1,2}",sad)', "(,,)"],
    "pair[]": ['{"(x,{},sad)",NULL}'],
    "words": ['["a b",z)'],
}


def awkward_text(chance):
    pieces = [*"\\\t\n\r\b\f\v\x01\"',{} ntéÿ🦀", "\\N", "\\.", "NULL"]
    return "".join(chance.choices(pieces, k=chance.randrange(8)))


GENERATED = {
    "text": awkward_text,
    "varchar(40)": awkward_text,
    "shorter": awkward_text,
    "text[]": lambda chance: [awkward_text(chance), None, "NULL"],
    "shorter[]": lambda chance: [awkward_text(chance)],
    "bytea": lambda chance: "\\x" + chance.randbytes(chance.randrange(300)).hex(),
    "float8": lambda chance: repr(chance.uniform(-1, 1) * 10 ** chance.randint(-300, 300)),
    "numeric": lambda chance: f"{chance.getrandbits(200)}e{chance.randint(-80, 20)}",
    "timestamptz": lambda chance: (
        f"{chance.randint(1, 9999):04}-{chance.randint(1, 12)}-{chance.randint(1, 28)}"
        f" 01:02:03.{chance.randrange(10**6)}"
    ),
    "interval": lambda chance: "{} months {} days {} microseconds".format(
        *(chance.randint(-(10**6), 10**6) for _ in "mdu")
    ),
}
TYPES = list(EDGES | GENERATED)
ROWS = 30
FOREIGN_HABITS = [
    "DateStyle = 'SQL, DMY'",
    "IntervalStyle = sql_standard",
    "extra_float_digits = 0",
    "bytea_output = escape",
]


def insert_rows(table, first, chance):
    def value(type, number):
        edges = EDGES.get(type, [])
        if number < len(edges):
            return edges[number]
        return GENERATED[type](chance) if type in GENERATED and chance.random() < 0.9 else chance.choice([*edges, None])

    rows = (
        sql.SQL("({}, {})").format(
            first + number, sql.SQL(", ").join(sql.SQL("{}::{}").format(value(it, number), sql.SQL(it)) for it in TYPES)
        )
        for number in range(ROWS)
    )
    return sql.SQL("INSERT INTO {} VALUES {}").format(sql.Identifier(table), sql.SQL(", ").join(rows)).as_string()


@pytest.mark.parametrize("path", ["in sets", "one by one"])
def test_every_type_makes_the_round_trip(pipeline, path):
    chance, columns = random.Random(4), [f"c{number}" for number in range(len(TYPES))]
    definitions = ", ".join(f"{name} {type}" for name, type in zip(columns, TYPES, strict=True))
    pipeline.both(
        OWN_TYPES, f"CREATE TABLE keyed (id int PRIMARY KEY, {definitions})", "CREATE TABLE keyless (LIKE keyed)"
    )
    pipeline.source(
        "ALTER TABLE keyless REPLICA IDENTITY FULL", *(insert_rows(it, 0, chance) for it in ("keyed", "keyless"))
    )
    pipeline.source.admin(*(f"ALTER DATABASE {pipeline.source.name} SET {it}" for it in FOREIGN_HABITS))
    pipeline.target.admin(
        *(
            f"ALTER DATABASE {pipeline.target.name} SET {it}"
            for it in ("DateStyle = 'German'", "TimeZone = 'Asia/Kathmandu'", "array_nulls = off")
        )
    )
    if path == "one by one":
        pipeline.target(ONE_BY_ONE)
    pipeline.start()
    pipeline.await_equal()

    for table in ("keyed", "keyless"):
        pipeline.source(insert_rows(table, ROWS, chance))
        pipeline.await_equal()
        names = ", ".join(columns)
        pipeline.source(
            f"UPDATE {table} t SET ({names}) = (SELECT {names} FROM {table} WHERE id = (t.id + 7) % {2 * ROWS})"
        )
        pipeline.await_equal()
        pipeline.source(f"DELETE FROM {table} WHERE id % 3 = 0")
        pipeline.await_equal()
    pipeline.cli("verify")

    pipeline.target(
        "DELETE FROM keyed WHERE id % 2 = 0; UPDATE keyed SET c0 = NOT c0; UPDATE keyless SET c1 = 5 WHERE id < 9"
    )
    pipeline.cli("resync", "--yes")
    pipeline.await_equal()
    assert pipeline.conflicts() == []


def test_text_is_converted_between_encodings(make_pipeline):
    pipeline = make_pipeline(source_options="ENCODING LATIN1 LOCALE 'C'")
    pipeline.both("CREATE TABLE crème (clé text PRIMARY KEY, goût text)")
    pipeline.source("INSERT INTO crème VALUES ('ÿþý', 'é')")
    pipeline.start()
    pipeline.source("INSERT INTO crème VALUES ('ß', 'ÿ'); UPDATE crème SET goût = goût || 'þ'")
    pipeline.await_rows("TABLE crème ORDER BY 1", [("ß", "ÿþ"), ("ÿþý", "éþ")])
