"""Reads the signatures of the target's tables. It takes no lock on any of them."""

from collections.abc import Collection
from typing import Any

from headrace.applier.state.signatures import TargetSignature
from headrace.module.postgres.database import Database
from headrace.module.postgres.types import FIRST_USER_OID, Types
from headrace.rows import Column
from headrace.spec.tables import TableName
from headrace.stream.messages import ColumnFacts, Partition

# One statement, so that a table's files and its columns are never of different moments.
_TABLES = """
    SELECT wanted.schema, wanted.name, c.oid, tree.oids, tree.is_unlogged, tree.files,
           (SELECT json_agg(json_build_array(a.attname, a.atttypid::int8, a.atttypmod, a.attnum, a.xmin::text::int8,
                       (SELECT max(attmissingval::text) FROM pg_attribute
                        WHERE attrelid = ANY (tree.oids) AND attname = a.attname AND atthasmissing),
                       (SELECT hashtext(adbin::text) FROM pg_attrdef
                        WHERE a.attgenerated <> '' AND (adrelid, adnum) = (a.attrelid, a.attnum))) ORDER BY a.attnum)
            FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped)
    FROM unnest(%s::text[], %s::text[]) wanted(schema, name), LATERAL (
        SELECT c.oid, c.relkind FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE n.nspname = wanted.schema::name AND c.relname = wanted.name::name AND c.relkind IN ('r', 'p') OFFSET 0
    ) c, LATERAL (
        WITH RECURSIVE below(oid, path) AS (
            SELECT c.oid, '{}'::int8[]
            UNION ALL SELECT inhrelid, path || h.xmin::text::int8 FROM below JOIN pg_inherits h ON inhparent = below.oid
                      WHERE c.relkind = 'p' AND NOT inhdetachpending)
        SELECT array_agg(oid), bool_or(relkind = 'r' AND relpersistence <> 'p'),
               json_agg(json_build_array(oid::int8, relfilenode::int8, written_by, path)) FILTER (WHERE relkind = 'r')
        FROM below, LATERAL (SELECT relkind, relpersistence, relfilenode, xmin::text::int8 AS written_by
                             FROM pg_class WHERE pg_class.oid = below.oid OFFSET 0) part
    ) tree(oids, is_unlogged, files)
"""


def read_signatures(
    database: Database, names: Collection[TableName]
) -> dict[TableName, tuple[TargetSignature, list[int]]]:
    """For the tables that exist, each with the oids of all that its signature depends on."""
    rows = database.execute(_TABLES, [[it.schema for it in names], [it.name for it in names]]).fetchall()
    types = Types(database, (it[1] for row in rows for it in row[-1] or () if it[1] >= FIRST_USER_OID))
    return {TableName(*row[:2]): _signature(types, *row[2:]) for row in rows}


def _signature(
    types: Types, oid: int, tree: list[int], is_unlogged: bool, files: Any, columns: Any
) -> tuple[TargetSignature, list[int]]:
    own_types = {it[1]: types.get(it[1]) for it in columns or () if it[1] >= FIRST_USER_OID}
    signature = TargetSignature(
        oid=oid,
        is_unlogged=is_unlogged,
        columns=[
            ColumnFacts(column=Column(name, type, modifier, False), number=number, version=version, backfill=backfill)
            for name, type, modifier, number, version, backfill, _ in columns or ()
        ],
        partitions={
            part: Partition(file=file, written_by=by, attached_by=max(path, default=0), came_filled=False, path=path)
            for part, file, by, path in files or ()
        },
        types={type: it.facts for type, it in own_types.items()},
        generated={it[0]: it[-1] for it in columns or () if it[-1] is not None},
    )
    return signature, tree + [it.defined_by for type in own_types.values() for it in type.walk()]
