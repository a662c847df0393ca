"""A database of a test's own, on one of the lab's servers."""

from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg import sql

from headrace_lab import PostgreSQL, wait_until

Rows = list[tuple[Any, ...]]


@dataclass(frozen=True)
class Database:
    """Each call has a connection of its own, so it works across restarts of the server."""

    server: PostgreSQL
    name: str

    @classmethod
    def create(cls, server: PostgreSQL, name: str) -> "Database":
        with server.connect() as connection:
            connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        return cls(server, name)

    @property
    def uri(self) -> str:
        return self.server.uri_for(self.name)

    def run(self, statement: str, *values: object) -> Rows:
        with self.server.connect(self.name) as connection:
            cursor = connection.execute(statement.encode(), values or None)
            return cursor.fetchall() if cursor.description else []

    def wait_rows(self, query: str, wanted: Rows, timeout: float = 60) -> None:
        wait_until(lambda: self.run(query) == wanted, f"{query} to give {wanted}", timeout, interval=0.1)

    def slots(self) -> list[str]:
        return [row[0] for row in self.run("SELECT slot_name FROM pg_replication_slots WHERE database = %s", self.name)]

    def publications(self) -> list[str]:
        return [row[0] for row in self.run("SELECT pubname FROM pg_publication")]

    def drop(self) -> None:
        """Its slots go with it. A pod that is still stopping may hold one, so that is ended first."""
        name = sql.Identifier(self.name)

        def dropped() -> bool:
            with self.server.connect() as connection:
                connection.execute(sql.SQL("ALTER DATABASE {} ALLOW_CONNECTIONS false").format(name))
                connection.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [self.name]
                )
                try:
                    connection.execute(sql.SQL("DROP DATABASE {} WITH (FORCE)").format(name))
                except psycopg.errors.ObjectInUse:
                    return False
            return True

        wait_until(dropped, f"database {self.name} to be free", 60)
