"""Moves the target's sequences past every replicated key, so that it can take writes of its own."""

from collections.abc import Iterator
from typing import Any

from psycopg import sql

from headrace.applier.kit import Kit
from headrace.module.compose import compose
from headrace.module.database import one
from headrace.spec.tables import TableName, quote

# A sequence serves a column by ownership, or by being named in its default or in its domain's.
_SEQUENCES = """
    SELECT s.seqrelid, n.nspname::text, c.relname::text, s.seqincrement > 0, s.seqmin, s.seqmax,
           ARRAY(SELECT ARRAY[tn.nspname, t.relname, a.attname]::text[] FROM pg_attribute a
                 JOIN pg_class t ON t.oid = a.attrelid AND t.relkind IN ('r', 'p')
                 JOIN pg_namespace tn ON tn.oid = t.relnamespace JOIN pg_type y ON y.oid = a.atttypid
                 WHERE a.attrelid = ANY (%(tables)s::oid[]) AND y.typcategory = 'N' AND ((a.attrelid, a.attnum) IN (
                     SELECT refobjid, refobjsubid FROM pg_depend WHERE (classid, objid) = ('pg_class'::regclass, c.oid)
                     UNION SELECT adrelid, adnum FROM pg_attrdef d JOIN pg_depend ON objid = d.oid
                     WHERE (classid, refobjid) = ('pg_attrdef'::regclass, c.oid))
                 OR y.oid IN (SELECT objid FROM pg_depend WHERE (classid, refobjid) = ('pg_type'::regclass, c.oid))))
    FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relpersistence <> 't' ORDER BY 2, 3
"""


def set_sequences(kit: Kit, source_sequences: list[dict[str, Any]]) -> Iterator[str]:
    """A sequence only ever moves forward: to the source's value, or to the last key in use, whichever is further."""
    database, mappings = kit.database, kit.router.mappings
    at_source = {mappings.destination(TableName(it["schema"], it["name"])): it["value"] for it in source_sequences}
    tables = [table.oids[0] for it in kit.ledger.tables.values() if (table := kit.definitions.get(it.destination))]
    for oid, schema, name, rises, lowest, highest, columns in database.execute(
        _SEQUENCES, {"tables": tables}
    ).fetchall():
        last = sql.SQL("max" if rises else "min")
        values = [at_source.get(TableName(schema, name))] + [
            one(
                database,
                compose(
                    "SELECT {}({}) FROM {} WHERE {} BETWEEN {} AND {}",
                    last,
                    sql.Identifier(column),
                    sql.Identifier(*table),
                    sql.Identifier(column),
                    lowest,
                    highest,
                ),
            )
            for *table, column in columns
        ]
        if used := [int(it) for it in values if it is not None]:
            present, called = database.execute(
                compose("SELECT last_value, is_called FROM {}", sql.Identifier(schema, name))
            ).fetchall()[0]
            value = max(used) if rises else min(used)
            if (value > present if rises else value < present) or (value == present and not called):
                database.execute("SELECT setval(%s::oid, %s)", [oid, value])
                yield f"{quote(schema, name)} now follows {value}."
