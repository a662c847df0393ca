"""PgBouncer in front of a lab PostgreSQL, for every database and role of it."""

import signal
from collections.abc import Mapping

from headrace_lab.daemon import Daemon
from headrace_lab.ports import is_listening
from headrace_lab.postgres import PostgreSQL
from headrace_lab.programs import hand_over
from headrace_lab.server import Server
from headrace_lab.tools import tool


class PgBouncer(Server):
    def __init__(self, upstream: PostgreSQL, settings: Mapping[str, object] | None = None) -> None:
        self._program = tool("pgbouncer")
        super().__init__("pgbouncer")
        self.upstream = upstream
        self.settings = dict(settings or {})
        self.daemon = Daemon(self.directory)

    @property
    def uri(self) -> str:
        return self.uri_for()

    def uri_for(self, database: str = "postgres", *, user: str = "postgres", password: str | None = None) -> str:
        direct = self.upstream.uri_for(database, user=user, password=password)
        return direct.replace(f"@{self.upstream.address}/", f"@{self.address}/")

    def start(self) -> None:
        if not self.daemon.process:
            self._configure()
            self.daemon.spawn([self._program, "pgbouncer.ini"], unprivileged=True)
        self.daemon.await_ready(lambda: is_listening(self.host, self.port))

    def stop(self) -> None:
        self.daemon.stop(signal.SIGQUIT, patience=5)

    def kill(self) -> None:
        self.daemon.kill()

    def _configure(self) -> None:
        settings = {
            "listen_addr": self.host,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "pool_mode": "transaction",
            "auth_type": "scram-sha-256",
            "auth_file": "users.txt",
            "auth_user": "postgres",  # looks up the other roles' passwords
            **self.settings,
        }
        databases = f"[databases]\n* = host={self.upstream.host} port={self.upstream.port}\n"
        lines = "".join(f"{name} = {value}\n" for name, value in settings.items())
        (self.directory / "pgbouncer.ini").write_text(f"{databases}[pgbouncer]\n{lines}")
        (self.directory / "users.txt").touch(mode=0o600)
        (self.directory / "users.txt").write_text(f'"postgres" "{self.upstream.password}"\n')
        hand_over(self.directory)
