"""The two ways in which capture may alter its publications: through the owner's functions, or as an owner itself."""

import json
from collections.abc import Iterator
from importlib import resources
from typing import NamedTuple

from psycopg import sql

from headrace.capture.catalog.tables import SourceTable
from headrace.capture.publishing.publications import NOTE_PREFIX, OwnerNote
from headrace.module.postgres.database import Database, one
from headrace.spec.commands import Finding, warning
from headrace.spec.tables import quote

_KEEPERS = ("keep_publication", "drop_publication", "add_table", "remove_table")
MAKE_FULL = "set_identity_full"
# A function that ran with the caller's rights could be anyone's, and would get those of a replication role.
_RIGHTS = """
    WITH usable AS (
        SELECT proname::text, proowner FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
        WHERE nspname = 'headrace' AND proname = ANY (%(names)s::name[]) AND prosecdef
          AND has_schema_privilege(n.oid, 'USAGE') AND has_function_privilege(p.oid, 'EXECUTE'))
    SELECT ARRAY(SELECT proname FROM usable),
           ARRAY(SELECT rolname::text FROM pg_roles WHERE pg_has_role(oid, 'USAGE')),
           ARRAY(SELECT rolname::text FROM pg_roles
                 WHERE pg_has_role((SELECT min(proowner) FROM usable), oid, 'USAGE')),
           has_database_privilege(current_database(), 'CREATE')
"""
_READS_LATER_TABLES = """
    SELECT pg_has_role(%(owner)s, 'USAGE') OR pg_has_role('pg_read_all_data', 'USAGE') OR EXISTS (
        SELECT FROM pg_default_acl, aclexplode(defaclacl) it
        WHERE pg_get_userbyid(defaclrole) = %(owner)s AND defaclnamespace IN (0, %(schema)s::oid)
          AND defaclobjtype = 'r' AND it.privilege_type = 'SELECT'
          AND (it.grantee = 0 OR pg_has_role(it.grantee, 'USAGE')))
"""


class Rights(NamedTuple):
    functions: frozenset[str] = frozenset()
    own_roles: frozenset[str] = frozenset()
    functions_roles: frozenset[str] = frozenset()
    """The roles whose rights the functions have."""
    may_create_itself: bool = False

    @classmethod
    def read(cls, database: Database) -> "Rights":
        functions, own, of_functions, may_create = database.execute(
            _RIGHTS, {"names": [*_KEEPERS, MAKE_FULL]}
        ).fetchall()[0]
        return cls(frozenset(functions), frozenset(own), frozenset(of_functions), may_create)

    @property
    def has_functions(self) -> bool:
        return self.functions >= set(_KEEPERS)

    def with_functions_of(self, owner: str) -> "Rights":
        return self._replace(functions=frozenset(_KEEPERS), functions_roles=frozenset([owner]))

    def may_alter(self, *owners: str) -> bool:
        return self.own_roles >= set(owners) or (self.has_functions and self.functions_roles >= set(owners))

    def may_make_full(self, table: SourceTable) -> bool:
        return table.owner in self.own_roles or (MAKE_FULL in self.functions and table.owner in self.functions_roles)

    def keep_publication(
        self, database: Database, name: str, owner: str | None, insert_only: bool, note: OwnerNote
    ) -> None:
        """Gives it our options and our claim. With no `owner` it is created first."""
        if owner not in self.own_roles and self.has_functions:
            database.execute("SELECT headrace.keep_publication(%s, %s, %s)", [name, insert_only, json.dumps(note)])
            return
        generated = ", publish_generated_columns = stored" if database.info.server_version >= 180000 else ""
        statement = "CREATE PUBLICATION {0};" if owner is None else ""
        statement += "ALTER PUBLICATION {0} SET (publish = {1}, publish_via_partition_root{2});"
        statement += " COMMENT ON PUBLICATION {0} IS {3}"
        operations = "insert" if insert_only else "insert, update, delete, truncate"
        comment = NOTE_PREFIX + json.dumps(note)
        database.execute(sql.SQL(statement).format(sql.Identifier(name), operations, sql.SQL(generated), comment))

    def drop_publication(self, database: Database, name: str, owner: str) -> None:
        if owner in self.own_roles:
            database.execute(sql.SQL("DROP PUBLICATION IF EXISTS {}").format(sql.Identifier(name)))
        else:
            database.execute("SELECT headrace.drop_publication(%s)", [name])

    def set_listed(self, database: Database, name: str, owner: str, table: SourceTable, is_listed: bool) -> None:
        if owner in self.own_roles and (table.owner in self.own_roles or not is_listed):
            statement = sql.SQL("ALTER PUBLICATION {} {} TABLE ONLY {}")
            verb = sql.SQL("ADD" if is_listed else "DROP")
            database.execute(statement.format(sql.Identifier(name), verb, sql.Identifier(*table.name)))
        else:
            function = sql.Identifier("headrace", "add_table" if is_listed else "remove_table")
            database.execute(sql.SQL("SELECT {}({}, {}::oid)").format(function, name, table.oid))

    def set_identity_full(self, database: Database, table: SourceTable) -> None:
        if table.owner in self.own_roles:
            database.execute(sql.SQL("ALTER TABLE {} REPLICA IDENTITY FULL").format(sql.Identifier(*table.name)))
        else:
            database.execute("SELECT headrace.set_identity_full(%s::oid)", [table.oid])


def installation(database: str, role: str, owner: str) -> str:
    """The SQL that installs the functions. They get the rights of `owner`."""
    installer, grantee = quote(owner), quote(role)
    lines = [
        f"GRANT CREATE ON DATABASE {quote(database)} TO {installer};",
        f"BEGIN;\nSET LOCAL ROLE {installer};",
        resources.files("headrace.capture.publishing").joinpath("source_functions.sql").read_text(),
        f"GRANT USAGE ON SCHEMA headrace TO {grantee};",
        f"GRANT EXECUTE ON FUNCTION {', '.join(f'headrace.{it}' for it in _KEEPERS)} TO {grantee};",
        "COMMIT;",
    ]
    return "\n".join(lines)


def later_table_findings(database: Database, by_pattern: list[SourceTable], role: str) -> Iterator[Finding]:
    for schema, oid, owner in sorted({(it.schema, it.schema_oid, it.owner) for it in by_pattern}):
        if not one(database, _READS_LATER_TABLES, {"owner": owner, "schema": oid}):
            later, where = f"ALTER DEFAULT PRIVILEGES FOR ROLE {quote(owner)}", f"IN SCHEMA {quote(schema)}"
            grants = [f"{later} {where} GRANT SELECT ON {kind}" for kind in ("TABLES", "SEQUENCES")]
            grants.append(f"GRANT SELECT ON ALL SEQUENCES {where}")
            message = f"Role {role} could not read a table that {owner} creates later in schema {schema}."
            yield warning("DefaultPrivilegeMissing", message, "\n".join(f"{it} TO {quote(role)};" for it in grants))
