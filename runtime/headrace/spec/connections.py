"""How a module reaches a database or Kafka. Credentials are only ever named, by reference to a Secret."""

from typing import Literal

from pydantic import Field

from headrace.spec.base import Spec


class SecretRef(Spec):
    name: str
    """The Secret's name, in the graph's namespace."""


class UriRef(SecretRef):
    key: str = "uri"
    """The key that holds a libpq URI or keyword string."""


class CaRef(SecretRef):
    key: str = "ca.crt"
    """The key that holds the CA certificates, as PEM."""


class PasswordRef(SecretRef):
    key: str = "password"
    """The key that holds the password."""


class Tls(Spec):
    ca_secret_ref: CaRef | None = None
    """The CA that signed the server's certificate. Omitted, the system's CAs are used."""
    client_cert_secret_ref: SecretRef | None = None
    """A client certificate, under the keys tls.crt and tls.key, or user.crt and user.key."""


class DatabaseTls(Tls):
    mode: Literal["disable", "prefer", "require", "verify-ca", "verify-full"] = "verify-full"
    """libpq's sslmode."""


class Connection(Spec):
    uri_secret_ref: UriRef | None = None
    """A Secret with the whole connection string. Give this, or host."""
    host: str | None = None
    """The server's host name or address."""
    port: int | None = Field(default=None, ge=1, le=65535)
    """The server's port; 5432 if omitted."""
    database: str | None = None
    """The database's name."""
    credentials_secret_ref: SecretRef | None = None
    """A Secret with the keys username and password."""
    tls: DatabaseTls | None = None
    """TLS settings, which override those in the connection string."""


class Authentication(Spec):
    type: Literal["scram-sha-512", "scram-sha-256", "plain"]
    """The SASL mechanism."""
    username: str
    """The Kafka user."""
    password_secret_ref: PasswordRef
    """The user's password."""


class NamedTopic(Spec):
    name: str | None = None
    """The topic's name."""


class ChangeTopic(Spec):
    name: str | None = None
    """The change topic's name; <namespace>.<name> if omitted. It cannot be changed."""
    managed: bool = True
    """Whether Headrace creates the graph's topics. If false, an admin has made them."""
    replicas: int | None = Field(default=None, ge=1, le=32)
    """The replication factor; 3, or the number of brokers if there are fewer."""
    config: dict[str, str] = Field(default_factory=dict)
    """Kafka settings of the change topic, such as retention.ms."""


class Queue(Spec):
    bootstrap_servers: str
    """Kafka brokers, as host:port, separated by commas."""
    topic: ChangeTopic = Field(default_factory=ChangeTopic)
    """The topic that carries the changes."""
    error_topic: NamedTopic | None = None
    """Receives every vector that was skipped or caused an abort; <topic>-error if omitted."""
    conflict_topic: NamedTopic | None = None
    """Receives constraint violations, for targets that ask for it; <topic>-conflict-tx if omitted."""
    tls: Tls | None = None
    """Connect with TLS."""
    authentication: Authentication | None = None
    """Authenticate with SASL."""
