"""A database that lasts for one workload."""

import secrets
from collections.abc import Sequence
from typing import Any, Self

import psycopg
from psycopg import sql

from headrace_lab import PostgreSQL, wait_until


class Database:
    def __init__(self, server: PostgreSQL, template: "Database | None" = None) -> None:
        self.server = server
        self.name = f"bench_{secrets.token_hex(4)}"
        if template:
            template.connection.close()  # PostgreSQL copies no database that is in use
        origin = template.name if template else "template1"
        self._administer("CREATE DATABASE {} TEMPLATE {}", self.name, origin)
        self.connection: psycopg.Connection[tuple[Any, ...]] = server.connect(self.name)

    def run(self, script: str, **values: int | str) -> None:
        if script:
            self.connection.execute(sql.SQL(script).format(**values))

    def rows(self, query: str | sql.Composed, *parameters: object) -> Sequence[tuple[Any, ...]]:
        return self.connection.execute(query, parameters or None).fetchall()

    def value(self, query: str | sql.Composed, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(query, *parameters)
        return rows[0][0] if rows else None

    def tables(self) -> list[str]:
        return [name for (name,) in self.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1")]

    def digest(self, table: str, query: str | None = None) -> tuple[Any, ...]:
        """The number of rows and a sum of their hashes, which does not depend on their order."""
        rows = sql.SQL(query) if query else sql.SQL("TABLE {}").format(sql.Identifier(table))
        return self.rows(sql.SQL("SELECT count(*), sum(hash_record_extended(r, 0)) FROM ({}) r").format(rows))[0]

    def settle(self) -> None:
        """Do now the housekeeping that would otherwise fall in someone's time."""
        self.run("ANALYZE; CHECKPOINT")

    def drop_slot(self, name: str) -> None:
        is_active = "SELECT active FROM pg_replication_slots WHERE slot_name = %s"
        wait_until(lambda: not self.value(is_active, name), "the slot to be released")
        self.rows("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = %s", name)

    def drop(self) -> None:
        """This waits for every backend of the server, so none may be held still."""
        self.connection.close()
        self._administer("DROP DATABASE {} WITH (FORCE)", self.name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.drop()

    def _administer(self, statement: str, *names: str) -> None:
        with self.server.connect() as connection:
            connection.execute(sql.SQL(statement).format(*map(sql.Identifier, names)))
