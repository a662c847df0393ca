"""A database of a test's own, with a role that holds only the grants in sql/."""

import subprocess
import uuid

import psycopg
from psycopg import sql

from headrace_lab.places import CHECKOUT

GRANTS = CHECKOUT / "sql"
_READING = "SET DateStyle = ISO; SET IntervalStyle = postgres; SET TimeZone = UTC; SET extra_float_digits = 3;"
_USER_SCHEMAS = (
    "nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'grdl', 'headrace') AND nspname !~ '_headrace$'"
)


class Database:
    """Calling it runs SQL as a superuser. What that creates on a source belongs to the application's role."""

    def __init__(self, server, side, options=""):
        self.server, self.side = server, side
        self.name = f"test_{uuid.uuid4().hex[:10]}"
        self.role, self.owner, self.password = f"{self.name}_headrace", f"{self.name}_owner", "secret-word"
        with server.connect() as admin:
            admin.execute(f"CREATE ROLE {self.role} LOGIN PASSWORD '{self.password}'; CREATE ROLE {self.owner}")
            admin.execute(f"CREATE DATABASE {self.name} OWNER {self.owner} TEMPLATE template0 {options}")

    @property
    def uri(self):
        return self.server.uri_for(self.name, user=self.role, password=self.password)

    @property
    def superuser_uri(self):
        return self.server.uri_for(self.name)

    def connect(self):
        """As the application."""
        connection = psycopg.connect(self.superuser_uri, autocommit=True, client_encoding="UTF8")
        connection.execute(f"SET ROLE {self.owner}; {_READING} SET bytea_output = hex")
        return connection

    def __call__(self, *statements):
        """Runs each string as one transaction of the application, and returns the last one's rows."""
        with self.connect() as connection:
            return [_rows(connection.execute(statement)) for statement in statements][-1]

    def admin(self, *statements):
        with self.connect() as connection:
            connection.execute("RESET ROLE")
            return [_rows(connection.execute(statement)) for statement in statements][-1]

    def grant(self, scripts=GRANTS, **more):
        for (schema,) in self.admin(f"SELECT nspname FROM pg_namespace WHERE {_USER_SCHEMAS}"):
            variables = {"role": self.role, "owner": self.owner, "schema": schema} | more
            options = [f"--set={name}={value}" for name, value in {**variables, "ON_ERROR_STOP": 1}.items()]
            script = scripts / f"grants_{self.side}.sql"
            with self.server.connect() as turn:
                # A grant on a parameter rewrites one row for the whole server, and two at once fail.
                turn.execute("SELECT pg_advisory_lock(1)")
                subprocess.run(["psql", "-qX", self.superuser_uri, *options, "-f", script], check=True)

    def tables(self):
        return self.admin(
            "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
            f" WHERE relkind IN ('r', 'p') AND NOT relispartition AND {_USER_SCHEMAS} ORDER BY 1, 2"
        )

    def digests(self, tables):
        """Each table's count and a digest of its rows' text, whatever their order."""
        digest = sql.SQL("SELECT count(*), sum(hashtextextended(ROW(whole.*)::text, 0)) FROM {} whole")
        with self.connect() as connection:
            connection.execute("RESET ROLE")
            return {name: connection.execute(digest.format(sql.Identifier(*name))).fetchone() for name in tables}

    def drop(self):
        self.server.start()
        with self.server.connect() as admin:
            slots = "FROM pg_replication_slots WHERE database = %s"
            admin.execute(f"SELECT pg_terminate_backend(active_pid, 10000) {slots}", [self.name])
            admin.execute(f"SELECT pg_drop_replication_slot(slot_name) {slots} AND NOT temporary", [self.name])
            admin.execute(f"DROP DATABASE IF EXISTS {self.name} WITH (FORCE)")


def _rows(cursor):
    while cursor.nextset():
        pass
    return cursor.fetchall() if cursor.description is not None else None
