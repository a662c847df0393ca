"""A real Apache Kafka cluster. Size limits and topic auto-creation stay at Kafka's defaults."""

import base64
import secrets
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from confluent_kafka import admin

from headrace_lab.broker import QUICK_START, Broker
from headrace_lab.certificates import Authority
from headrace_lab.listeners import Listener, listener_properties, tls_properties, token_properties
from headrace_lab.ports import reserve_port
from headrace_lab.proxy import Proxy
from headrace_lab.server import Server
from headrace_lab.tokens import TokenIssuer
from headrace_lab.waiting import wait_until

# Clients of the plain listener are anonymous, so tests keep full rights there.
AUTHORIZER = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}


class Kafka(Server):
    """There is always a plain listener. Kafka sends clients to the address that it advertises, so a `Proxy` in front
    of that one would be bypassed: ask for the "proxied" listener, which has `proxies`, one for each broker.
    The "oauth-tls" and "iam-tls" listeners take the tokens that `issuer` vouches for."""

    def __init__(
        self,
        brokers: int = 1,
        settings: Mapping[str, object] | None = None,
        *,
        listeners: Sequence[Listener] = (),
        acls: bool = False,
        issuer: TokenIssuer | None = None,
        jvm_options: Sequence[str] = QUICK_START,
    ) -> None:
        super().__init__("kafka")
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        if issuer:
            jvm_options = [*jvm_options, *issuer.jvm_options]
        self.brokers = [Broker(node_id, cluster_id, jvm_options) for node_id in range(1, brokers + 1)]
        self.port = self.brokers[0].port
        self.authority = Authority(self.directory)
        self.proxies: list[Proxy] = []
        self._advertised: list[dict[Listener, str]] = []
        for broker in self.brokers:
            broker.properties = {
                **self._shared_properties(),
                **self._open_listeners(broker, listeners),
                **tls_properties(broker, self.authority),
                **(AUTHORIZER if acls else {}),
                **(token_properties(issuer) if issuer else {}),
                **(settings or {}),
            }
            if "iam-tls" in listeners:
                broker.add_plugin(Path(__file__).with_name("IamValidator.java"))

    @property
    def address(self) -> str:
        """The bootstrap servers of the plain listener."""
        return ",".join(broker.address for broker in self.brokers)

    def address_of(self, listener: Listener) -> str:
        return ",".join(addresses[listener] for addresses in self._advertised)

    def admin_client(self) -> admin.AdminClient:
        """Keep the client in a variable: its requests are cancelled when it is collected."""
        return admin.AdminClient({"bootstrap.servers": self.address})

    def set_password(self, user: str, password: str) -> None:
        """Create a SCRAM user, or change its password, for both mechanisms."""
        client = self.admin_client()
        for mechanism in (admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512):
            info = admin.ScramCredentialInfo(mechanism, 4096)
            change = admin.UserScramCredentialUpsertion(user, info, password.encode())
            client.alter_user_scram_credentials([change])[user].result()
        self._await_metadata(client)

    def allow(self, user: str, operations: Sequence[str], resource: str, name: str, *, prefix: bool = False) -> None:
        """As in `allow("app", ["READ", "WRITE"], "TOPIC", "shop.", prefix=True)`. A TLS client's user is "CN=app"."""
        client = self.admin_client()
        pattern = "PREFIXED" if prefix else "LITERAL"
        bindings = [admin.AclBinding(resource, name, pattern, f"User:{user}", "*", op, "ALLOW") for op in operations]
        for creation in client.create_acls(bindings).values():
            creation.result()
        self._await_metadata(client)

    def start(self) -> None:
        for proxy in self.proxies:
            proxy.start()
        with ThreadPoolExecutor() as pool:
            list(pool.map(Broker.launch, self.brokers))
        for broker in self.brokers:
            broker.await_ready()

    def stop(self) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Broker.stop, self.brokers))

    def kill(self) -> None:
        for broker in self.brokers:
            broker.kill()

    def discard(self) -> None:
        for server in (*self.proxies, *self.brokers):
            server.discard()
        super().discard()

    def _open_listeners(self, broker: Broker, listeners: Sequence[Listener]) -> dict[str, str]:
        bound = {kind: f"{self.host}:{reserve_port(broker.directory)}" for kind in listeners}
        advertised = dict(bound)
        if "proxied" in bound:
            self.proxies.append(Proxy(bound["proxied"]))
            advertised["proxied"] = self.proxies[-1].address
        self._advertised.append(advertised)
        return listener_properties(broker, bound, advertised)

    def _await_metadata(self, client: admin.AdminClient) -> None:
        """Brokers learn of changes after the controller, and in order: one that shows a later change has ours."""
        setting, marker = "log.cleaner.backoff.ms", str(15_000 + secrets.randbelow(100_000))
        entry = admin.ConfigEntry(setting, marker, incremental_operation=admin.AlterConfigOpType.SET)

        def resource(broker: Broker) -> admin.ConfigResource:
            return admin.ConfigResource("BROKER", str(broker.node_id), incremental_configs=[entry])

        def has_marker(broker: Broker) -> bool:
            (description,) = client.describe_configs([resource(broker)]).values()
            return bool(description.result()[setting].value == marker)

        for broker in self.brokers:
            if broker.daemon.process:
                (change,) = client.incremental_alter_configs([resource(broker)]).values()
                change.result()
                wait_until(partial(has_marker, broker), "the broker to catch up with the controller")

    def _shared_properties(self) -> dict[str, object]:
        copies = min(len(self.brokers), 3)
        voters = (f"{broker.node_id}@{self.host}:{broker.controller_port}" for broker in self.brokers)
        return {
            "process.roles": "broker,controller",
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "offsets.topic.replication.factor": copies,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": copies,
            "transaction.state.log.min.isr": min(copies, 2),
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            # A broker is unfenced, and may shut down, only at a heartbeat.
            "broker.heartbeat.interval.ms": 500,
            # A killed broker can rejoin only once its old session has expired.
            "broker.session.timeout.ms": 5000,
            # So that a test of retention need not wait five minutes.
            "log.retention.check.interval.ms": 1000,
            "log.initial.task.delay.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
        }
