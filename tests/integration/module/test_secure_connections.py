"""TLS and logins against real servers, with Secrets shaped as CloudNativePG and Strimzi generate them."""

import ssl

import pytest

from headrace.module.kafka.queue import connect_queue
from headrace.module.postgres.database import one
from headrace.module.secrets import Secrets
from headrace.policy.errors.exceptions import Unreachable
from headrace.spec.connections import Queue
from headrace.spec.handler import Edge
from headrace.stream.topics import Topics
from headrace_lab import Kafka, PostgreSQL
from tests.support.logins import allow_as_documented, server_at
from tests.support.one_table import await_healed, prepare


def key_pair(authority, name, stem):
    pair = authority.issue(name)
    return {f"{stem}.crt": pair.certificate.read_text(), f"{stem}.key": pair.key.read_text()}


def secure(graph, database):
    server, side = database.server, database.side
    graph.secrets |= {
        side: {"username": database.role, "password": database.password},
        "database-ca": {"ca.crt": server.authority.certificate.read_text()},
        f"{side}-client": key_pair(server.authority, database.role, "tls"),
    }
    tls = {"caSecretRef": {"name": "database-ca"}, "clientCertSecretRef": {"name": f"{side}-client"}}
    address = {"host": server.host, "port": server.port, "database": database.name}
    return address | {"credentialsSecretRef": {"name": side}, "tls": tls}


def test_certificates_passwords_and_the_documented_acls_work_and_can_be_rotated(lab, make_pipeline):
    with (
        PostgreSQL(lab.source.version, client_certificates=True) as server,
        Kafka(listeners=["mtls", "scram-tls"], acls=True) as kafka,
    ):
        graph = prepare(make_pipeline(server, server, kafka))
        graph.spec["source"]["connection"] = secure(graph, graph.source)
        graph.spec["targets"][0]["connection"] = secure(graph, graph.target)
        graph.secrets |= {"kafka-ca": {"ca.crt": kafka.authority.certificate.read_text()}, "user": {"password": "one"}}
        login = {"type": "scram-sha-512", "username": "shop", "passwordSecretRef": {"name": "user"}}
        tls = {"caSecretRef": {"name": "kafka-ca"}}
        graph.spec["queue"] = {"bootstrapServers": kafka.address_of("scram-tls"), "tls": tls, "authentication": login}
        kafka.set_password("shop", "one")
        for user in ("shop", "CN=shop"):
            allow_as_documented(kafka, user, graph.topic)
        graph.start()
        await_healed(graph)

        modules = [graph.process(name) for name in ("capture", "applier/copy")]
        kafka.set_password("shop", "two")
        graph.secrets["user"]["password"] = "two"
        for database in (graph.source, graph.target):
            database.password = "rotated"
            database.admin(f"ALTER ROLE {database.role} PASSWORD 'rotated'")
            secure(graph, database)
        graph.write_manifest()
        server.restart()
        await_healed(graph)
        assert all(module.is_running() for module in modules)

        graph.secrets["user"] = key_pair(kafka.authority, "shop", "user")
        tls["clientCertSecretRef"] = {"name": "user"}
        graph.spec["queue"] = {"bootstrapServers": kafka.address_of("mtls"), "tls": tls}
        graph.stop()
        graph.start()
        await_healed(graph)
        graph.stop()


@pytest.fixture
def trust(monkeypatch):
    """Puts an authority where the system keeps its roots. SSL_CERT_FILE would reach the wheels' OpenSSL by itself."""
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)

    def trust(authority):
        paths = ssl.get_default_verify_paths()._replace(cafile=str(authority.certificate))
        monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)

    return trust


def test_with_no_ca_given_a_database_is_verified_against_the_systems_roots(lab, tmp_path, trust):
    def is_encrypted(uri, tls):
        with server_at(uri, tmp_path, tls).connect() as database:
            return one(database, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")

    with PostgreSQL(lab.source.version, tls=True) as server:
        ways = [(server.uri, {}), (f"{server.uri}?sslrootcert=system", None)]
        for way in ways:
            with pytest.raises(Unreachable, match="certificate verify failed"):
                is_encrypted(*way)
        trust(server.authority)
        assert all(is_encrypted(*way) for way in ways)


def test_with_no_ca_given_a_broker_is_verified_against_the_systems_roots(tmp_path, trust):
    def has_topic():
        queue = Queue.model_validate({"bootstrapServers": kafka.address_of("tls"), "tls": {}})
        return Topics(connect_queue(queue, Secrets(tmp_path, Edge.CAPTURE_QUEUE), Edge.CAPTURE_QUEUE)).exist(["any"])

    with Kafka(listeners=["tls"]) as kafka:
        with pytest.raises(Unreachable, match="certificate verify failed"):
            has_topic()
        trust(kafka.authority)
        assert not has_topic()
