"""A real PostgreSQL server. Every connection is by TCP and has to authenticate."""

import os
import secrets
import shutil
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psycopg

from headrace_lab.certificates import Authority
from headrace_lab.conda import conda_environment
from headrace_lab.daemon import Daemon
from headrace_lab.errors import LabError
from headrace_lab.programs import hand_over, run
from headrace_lab.server import Server

VERSIONS = range(15, 19)
Settings = Mapping[str, str | int]

DEFAULTS: Settings = {
    "wal_level": "logical",
    "max_connections": 300,
    "max_replication_slots": 100,
    "max_wal_senders": 100,
    "unix_socket_directories": "",
    "timezone": "UTC",
    "log_line_prefix": "%m [%p] %q%u@%d %a ",
}


def postgres_programs(version: int) -> Path:
    if version not in VERSIONS:
        raise LabError(f"there is no PostgreSQL {version} in the lab; choose from {VERSIONS[0]} to {VERSIONS[-1]}")
    return conda_environment(f"postgresql{version}", f"postgresql {version}.*") / "bin"


class PostgreSQL(Server):
    """With `tls`, plain connections are refused; `client_certificates` demands one beside the password, except
    of the superuser. The certificate's common name must be the role's: `server.authority.issue("app")`."""

    def __init__(
        self,
        version: int = VERSIONS[-1],
        settings: Settings | None = None,
        *,
        tls: bool = False,
        client_certificates: bool = False,
        name: str = "postgres",
    ) -> None:
        self.version = version
        self.programs = postgres_programs(version)
        super().__init__(name)
        self.settings = dict(settings or {})
        self.tls = tls or client_certificates
        self.client_certificates = client_certificates
        self.authority = Authority(self.directory / "authority")
        self.password = secrets.token_hex(8)
        self.data = self.directory / "data"
        self.daemon = Daemon(self.directory)
        hand_over(self.directory)

    @property
    def uri(self) -> str:
        """For the superuser."""
        return self.uri_for()

    def uri_for(self, database: str = "postgres", *, user: str = "postgres", password: str | None = None) -> str:
        parts = [quote(part, safe="") for part in (user, self.password if password is None else password, database)]
        return "postgresql://{}:{}@{address}/{}".format(*parts, address=self.address)

    def connect(self, database: str = "postgres") -> psycopg.Connection[tuple[Any, ...]]:
        """A superuser's connection, in autocommit."""
        return psycopg.connect(self.uri_for(database), autocommit=True, connect_timeout=10)

    def start(self) -> None:
        if not self.daemon.process:
            if not self.data.exists():
                self._initialize()
            self._configure()
            # After a kill the old postmaster may linger as a zombie, which PostgreSQL would take for a live server.
            (self.data / "postmaster.pid").unlink(missing_ok=True)
            self.daemon.spawn([self.programs / "postgres", "-D", self.data], env={"LC_ALL": "C"}, unprivileged=True)
        self.daemon.await_ready(self._accepts_connections)

    def stop(self, *, immediate: bool = False) -> None:
        """A fast shutdown, which waits for walsenders; an immediate one waits for nothing and recovers at start."""
        self.daemon.stop(signal.SIGQUIT if immediate else signal.SIGINT, patience=10 if immediate else 30)

    def kill(self) -> None:
        self.daemon.kill()

    def discard(self) -> None:
        self.stop(immediate=True)  # unlike a kill, this frees the shared memory
        super().discard()

    def standby(self, settings: Settings | None = None, *, sync_slots: bool = False) -> "PostgreSQL":
        """Clone a streaming standby, not yet started. `sync_slots` has it follow failover slots (17 and later)."""
        following: Settings = {"hot_standby_feedback": "on", "sync_replication_slots": "on"} if sync_slots else {}
        standby = PostgreSQL(self.version, {**self.settings, **following, **(settings or {})}, name="standby")
        standby.password = self.password
        slot = f"standby_{standby.port}"
        self._base_backup(standby.data, "--write-recovery-conf", "--create-slot", f"--slot={slot}")
        standby._write_access_rules()
        return standby

    def promote(self) -> None:
        with self.connect() as connection:
            if connection.execute("SELECT pg_promote()").fetchone() != (True,):
                raise LabError("the standby was not promoted within a minute")

    def base_backup(self) -> Path:
        """Back the running server up, for `restore`. Like any base backup, it holds no replication slots."""
        return self._base_backup(self._backup_path())

    def copy_files(self) -> Path:
        """Stop, copy the data as a disk snapshot would, slots included, and start again. For `restore`."""
        self.stop()
        copy = shutil.copytree(self.data, self._backup_path())
        self.start()
        return copy

    def restore(self, backup: Path) -> None:
        """Go back in time: start from a backup, on the same address and timeline."""
        self.stop(immediate=True)
        shutil.rmtree(self.data)
        hand_over(shutil.copytree(backup, self.data))
        self.start()

    def _backup_path(self) -> Path:
        return self.directory / f"backup-{secrets.token_hex(4)}"

    def _base_backup(self, destination: Path, *options: str) -> Path:
        quickly = ["--checkpoint=fast", "--no-sync", "--no-manifest"]
        run(self.programs / "pg_basebackup", f"--dbname={self.uri}", f"--pgdata={destination}", *quickly, *options)
        hand_over(destination)
        return destination

    def _initialize(self) -> None:
        password_file = self.directory / "password"
        password_file.write_text(self.password)
        hand_over(password_file)
        options = ["--username=postgres", f"--pwfile={password_file}", "--auth=scram-sha-256", "--no-sync"]
        locale = ["--encoding=UTF8", "--locale=C.UTF-8"]
        run(self.programs / "initdb", *options, *locale, self.data, cwd=self.directory, unprivileged=True)
        with (self.data / "postgresql.conf").open("a") as configuration:
            configuration.write("include 'lab.conf'\n")
        self._write_access_rules()

    def _write_access_rules(self) -> None:
        kind = "hostssl" if self.tls else "host"
        proof = " clientcert=verify-full" if self.client_certificates else ""
        (self.data / "pg_hba.conf").write_text(
            f"{kind} all,replication postgres all scram-sha-256\n{kind} all,replication all all scram-sha-256{proof}\n"
        )

    def _configure(self) -> None:
        settings = {**DEFAULTS, "listen_addresses": self.host, "port": self.port}
        if os.environ.get("LAB_FSYNC") == "off":
            settings["fsync"] = "off"
        if self.tls:
            pair = self.authority.issue("postgres server", hosts=[self.host, "localhost"])
            hand_over(pair.key)
            files = {"cert": pair.certificate, "key": pair.key, "ca": self.authority.certificate}
            settings |= {"ssl": "on"} | {f"ssl_{kind}_file": str(path) for kind, path in files.items()}
        quoted = {name: str(value).replace("'", "''") for name, value in (settings | self.settings).items()}
        (self.data / "lab.conf").write_text("".join(f"{name} = '{value}'\n" for name, value in quoted.items()))
        hand_over(self.data / "lab.conf")

    def _accepts_connections(self) -> bool:
        return psycopg.pq.PGconn.ping(f"{self.uri}?connect_timeout=5".encode()) == psycopg.pq.Ping.OK
