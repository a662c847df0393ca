"""Connections as a module makes them, and the rights that the manual asks for."""

from headrace.module.postgres.database import Server
from headrace.module.secrets import Secrets
from headrace.spec.connections import Connection
from headrace.spec.handler import Edge


def server_at(uri, folder, tls=None):
    (folder / "db").mkdir(exist_ok=True)
    (folder / "db" / "uri").write_text(uri)
    spec = Connection.model_validate({"uriSecretRef": {"name": "db"}, "tls": tls})
    return Server(spec, Secrets(folder, Edge.APPLIER_TARGET), Edge.APPLIER_TARGET, {})


def allow_as_documented(kafka, user, topic):
    kafka.allow(user, ["READ", "WRITE", "DESCRIBE_CONFIGS", "CREATE", "ALTER_CONFIGS"], "TOPIC", topic, prefix=True)
    kafka.allow(user, ["DESCRIBE"], "GROUP", "headrace")
