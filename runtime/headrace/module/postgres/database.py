"""Connections to PostgreSQL, with the settings pinned under which a value's text means the same everywhere."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from headrace.module.postgres.watchdog import WatchedConnection, watch
from headrace.module.roots import system_roots
from headrace.module.secrets import Secrets
from headrace.policy.errors.classify import classify_session_error
from headrace.policy.errors.exceptions import HeadraceError, NotReady, Unreachable
from headrace.spec.connections import Connection
from headrace.spec.handler import Edge
from headrace.spec.tables import TableName

Database = WatchedConnection

_MOST_TABLES_NAMED = 3
_POOLER_ROUNDS = 2
_PINNED = {
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "lc_monetary": "C",
    "xmloption": "content",
    "array_nulls": "on",
    "standard_conforming_strings": "on",
    "row_security": "off",
    "jit": "off",
    "default_transaction_isolation": "read committed",
    "statement_timeout": "0",
    "transaction_timeout": "0",
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
}
# A link that drops packets in silence is given up in about 20 seconds.
_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "5",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "application_name": "headrace",
}
# These make libpq read or write files of the connection string's choosing, or run a login flow.
_REFUSED = ("service", "passfile", "sslkeylogfile", "gsslib", "oauth_", "replication")


class Server:
    """One side's database: how to connect to it, and what its errors mean."""

    def __init__(self, spec: Connection, secrets: Secrets, edge: Edge, settings: Mapping[str, str]) -> None:
        self._spec = spec
        self._secrets = secrets
        self._edge = edge
        self._settings = {**_PINNED, **settings}
        self._side = "source" if edge == Edge.SOURCE_CAPTURE else "target"

    @contextmanager
    def connect(self, *, replication: bool = False) -> Iterator[Database]:
        """A connection in autocommit. Driver errors leave the block as Headrace's own."""
        with closing(self._open(replication)) as database:
            try:
                with watch(database, self._dial):
                    self._prepare(database)
                    yield database
            except psycopg.Error as error:
                raise self._translate(error, _place(error, database)) from error

    def _translate(self, error: psycopg.Error, place: str) -> HeadraceError:
        state = error.sqlstate or ("08006" if isinstance(error, psycopg.OperationalError) else "XX000")
        return classify_session_error(self._edge, state, type(error).__name__, error.diag.message_primary or "", place)

    def _open(self, replication: bool) -> Database:
        try:
            return self._dial(replication)
        except psycopg.OperationalError as error:
            raise self._refusal(error) from error
        except psycopg.Error as error:
            raise self._translate(error, "") from error

    def _dial(self, replication: bool = False) -> Database:
        with ExitStack() as files:
            parameters: dict[str, Any] = {**_DEFAULTS, **self._address(), **self._tls(files), "client_encoding": "UTF8"}
            if parameters.get("sslrootcert") == "system":
                # libpq allows no weaker mode with these roots, and says so itself.
                is_strict = parameters.setdefault("sslmode", "verify-full") == "verify-full"
                parameters["sslrootcert"] = (is_strict and system_roots()) or "system"
            if replication:
                parameters |= {"replication": "database", "prepare_threshold": None}
            return Database.connect(autocommit=True, **parameters)

    def _refusal(self, error: psycopg.OperationalError) -> HeadraceError:
        # libpq gives no SQLSTATE for a failed connection. Its words name the host and role, never the password.
        words = " ".join(str(error).splitlines()[0].split()).removeprefix("connection failed: ")
        if "password" in words or "authentication" in words or "pg_hba" in words:
            reason, cure = "AuthenticationFailed", "Correct the password in the Secret, or the server's pg_hba.conf"
        else:
            reason, cure = "ConnectionFailed", "Check that it is running, and the address and TLS settings"
        return Unreachable(self._edge, reason, f"Cannot connect to the {self._side}: {words}. {cure}.")

    def _address(self) -> dict[str, Any]:
        spec = self._spec
        parameters = (
            self._connection_string(spec.uri_secret_ref.name, spec.uri_secret_ref.key) if spec.uri_secret_ref else {}
        )
        given = {"host": spec.host, "port": spec.port, "dbname": spec.database}
        parameters |= {key: value for key, value in given.items() if value is not None}
        if credentials := spec.credentials_secret_ref:
            parameters["user"] = self._secrets.text(credentials.name, "username")
            parameters["password"] = self._secrets.text(credentials.name, "password")
        return parameters

    def _connection_string(self, name: str, key: str) -> dict[str, Any]:
        def invalid(problem: str) -> NotReady:
            return NotReady(self._edge, "SecretInvalid", f"Key {key} of Secret {name} {problem}.")

        try:
            parameters: dict[str, Any] = conninfo_to_dict(self._secrets.text(name, key).strip())
        except psycopg.ProgrammingError:
            parameters = {}
        # A password with a bare @ or / in it would be taken for the host or the port, and so be shown in errors.
        if not parameters or "@" in parameters.get("host", "") or parameters.get("port", "").strip("0123456789,"):
            raise invalid("is not a connection string; write postgresql://user:password@host/database, percent-encoded")
        for parameter, value in parameters.items():
            loads_code = (parameter == "sslkey" and ":" in value) or (
                parameter == "options" and "librar" in value.lower().replace("\\", "")
            )
            if loads_code or parameter.startswith(_REFUSED):
                raise invalid(f"sets {parameter} in a way that could load code or touch files; remove it")
        return parameters

    def _tls(self, files: ExitStack) -> dict[str, str]:
        tls = self._spec.tls
        if tls is None:
            return {}
        parameters: dict[str, str] = {"sslmode": tls.mode}
        if tls.ca_secret_ref:
            parameters["sslrootcert"] = str(self._secrets.path(tls.ca_secret_ref.name, tls.ca_secret_ref.key))
        elif tls.mode == "verify-full":
            parameters["sslrootcert"] = "system"
        if tls.client_cert_secret_ref:
            certificate, key = self._secrets.client_certificate(tls.client_cert_secret_ref)
            # libpq refuses a key that others can read, which a mounted Secret is.
            private = files.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
            private.write(key.read_bytes())
            private.flush()
            parameters |= {"sslcert": str(certificate), "sslkey": private.name}
        return parameters

    def _prepare(self, database: Database) -> None:
        if database.info.server_version < 150000:
            raise NotReady(self._edge, "VersionTooOld", f"The {self._side} must be PostgreSQL 15 or later; upgrade it.")
        # Asked first, so that no setting of ours is left behind in a pooled session.
        database.backend_pid = _ask_pid(database)
        if database.backend_pid != database.info.backend_pid and self._shares_backend(database):
            message = f"The {self._side}'s address is a connection pooler; connect to PostgreSQL itself."
            raise NotReady(self._edge, "PoolerInTheWay", message)
        pin = sql.SQL(
            "SELECT pg_catalog.set_config(name, value, false) FROM (VALUES {}) AS pinned(name, value)"
            " WHERE pg_catalog.current_setting(name, true) IS NOT NULL"
        )
        pairs = (sql.SQL("({}, {})").format(name, value) for name, value in self._settings.items())
        database.execute(pin.format(sql.SQL(", ").join(pairs)))

    def _shares_backend(self, database: Database) -> bool:
        """Tells a pooler from a proxy that only hides the pid. A pooler lends an idle backend to whoever asks next."""
        with closing(self._open(replication=False)) as other, watch(other, self._dial):
            other.backend_pid = _ask_pid(other)
            # Each asks twice running, or a pooler that lends its two backends in turn would seem to keep them apart.
            askers = (database, database, other, other) * _POOLER_ROUNDS
            return other.backend_pid == database.backend_pid or any(_ask_pid(it) != it.backend_pid for it in askers)


def _ask_pid(database: Database) -> int:
    # Never prepared, since a pooler would leave the statement behind in someone else's session.
    return int(database.execute("SELECT pg_catalog.pg_backend_pid()", prepare=False).fetchall()[0][0])


def _place(error: psycopg.Error, database: Database) -> str:
    """The table and the column that the error is about, as far as they are known."""
    diag, tables = error.diag, sorted(map(str, database.working_on))
    if diag.schema_name and diag.table_name:
        tables = [str(TableName(diag.schema_name, diag.table_name))]
    more = f" or one of {len(tables) - _MOST_TABLES_NAMED} more" if len(tables) > _MOST_TABLES_NAMED else ""
    column = f", column {diag.column_name}" if diag.column_name else ""
    return " or ".join(tables[:_MOST_TABLES_NAMED]) + more + column if tables else ""


@contextmanager
def generic_plans(database: Database) -> Iterator[None]:
    """For queries of the catalog about one table after another, which take ten times longer to plan than to run."""
    database.execute("SET plan_cache_mode = force_generic_plan")
    yield
    database.execute("RESET plan_cache_mode")


def one(database: Database, query: Any, parameters: Any = None) -> Any:
    """The first value of the first row, or None if there is no row."""
    row = database.execute(query, parameters).fetchone()
    return row[0] if row else None
