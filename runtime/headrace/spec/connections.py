"""How a module reaches a database or Kafka. Credentials are only ever named, by reference to a Secret."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema
from pydantic.alias_generators import to_camel

from headrace.spec.base import Spec
from headrace.spec.patterns import Brokers, ChangeTopicName, Host, Identifier, SecretKey, SecretName, TopicName
from headrace.spec.rules import FieldsRule, Immutable, TextPattern

_Setting = Annotated[
    str,
    BeforeValidator(lambda value: str(value) if type(value) is int else value),
    WithJsonSchema({"x-kubernetes-int-or-string": True}),
]
_Endpoint = Annotated[
    str,
    TextPattern(
        r"https?://[-A-Za-z0-9_.:\[\]]+(/[!-~]*)?", 2048, "give an https:// address, with no user or password in it"
    ),
]
_Region = Annotated[str, TextPattern(r"[a-z]+(-[a-z]+)+-[0-9]+", 32, "give an AWS region, such as eu-west-1")]


class SecretRef(Spec):
    name: SecretName
    """The Secret's name, in the graph's namespace."""


class UriRef(SecretRef):
    key: SecretKey = "uri"
    """The key that holds a libpq URI or keyword string."""


class CaRef(SecretRef):
    key: SecretKey = "ca.crt"
    """The key that holds the CA certificates, as PEM."""


class PasswordRef(SecretRef):
    key: SecretKey = "password"
    """The key that holds the password."""


class ClientSecretRef(SecretRef):
    key: SecretKey = "clientSecret"
    """The key that holds the client's secret."""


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
    host: Host | None = None
    """The server's host name or address."""
    port: int | None = Field(default=None, ge=1, le=65535)
    """The server's port; 5432 if omitted."""
    database: Identifier | None = None
    """The database's name."""
    credentials_secret_ref: SecretRef | None = None
    """A Secret with the keys username and password."""
    tls: DatabaseTls | None = None
    """TLS settings, which override those in the connection string."""

    rules = (
        FieldsRule(
            "uriSecretRef",
            "give either uriSecretRef, or host with database and credentialsSecretRef",
            "has(self.uriSecretRef) != has(self.host)",
            lambda self: (self.uri_secret_ref is None) != (self.host is None),
        ),
        FieldsRule(
            "uriSecretRef",
            "the connection string holds the port, database and credentials; remove those fields, or use host",
            "!has(self.uriSecretRef) || !(has(self.port) || has(self.database) || has(self.credentialsSecretRef))",
            lambda self: not (self.uri_secret_ref and (self.port or self.database or self.credentials_secret_ref)),
        ),
        FieldsRule(
            "database",
            "name the database to connect to on host",
            "!has(self.host) || has(self.database)",
            lambda self: bool(not self.host or self.database),
        ),
        FieldsRule(
            "credentialsSecretRef",
            "name a Secret with the keys username and password",
            "!has(self.host) || has(self.credentialsSecretRef)",
            lambda self: bool(not self.host or self.credentials_secret_ref),
        ),
    )


def _field_of(types: tuple[str, ...], name: str, *, required: bool = True) -> FieldsRule:
    """The rule that a field of Authentication goes with these types alone."""
    field, named = to_camel(name), " or ".join(types)
    applies = f"self.type in {list(types)}"
    if required:
        return FieldsRule(
            field,
            f"give {field} if type is {named}, and remove it otherwise",
            f"has(self.{field}) == ({applies})",
            lambda self: (getattr(self, name) is not None) == (self.type in types),
        )
    return FieldsRule(
        field,
        f"{field} is only for type {named}; remove it",
        f"!has(self.{field}) || {applies}",
        lambda self: getattr(self, name) is None or self.type in types,
    )


class Authentication(Spec):
    type: Literal["scram-sha-512", "scram-sha-256", "plain", "oauth", "aws-msk-iam"]
    """The SASL mechanism. The last two are OAUTHBEARER, by OIDC client credentials and by Amazon MSK's IAM."""
    username: str | None = Field(default=None, min_length=1, max_length=256)
    """The Kafka user, for SCRAM and plain."""
    password_secret_ref: PasswordRef | None = None
    """The user's password, for SCRAM and plain."""
    token_endpoint_uri: _Endpoint | None = None
    """Where tokens are issued, for oauth."""
    client_id: str | None = Field(default=None, min_length=1, max_length=256)
    """The client's name at the issuer, for oauth."""
    client_secret_ref: ClientSecretRef | None = None
    """The client's secret, for oauth."""
    scope: str | None = Field(default=None, min_length=1, max_length=1024)
    """The scope to ask for, for oauth."""
    extensions: dict[str, str] | None = Field(default=None, max_length=16)
    """SASL extensions to send with the token, such as logicalCluster, for oauth."""
    ca_secret_ref: CaRef | None = None
    """The CA that signed the token endpoint's certificate, for oauth. Omitted, the system's CAs are used."""
    region: _Region | None = None
    """The cluster's AWS region, for aws-msk-iam."""
    credentials_secret_ref: SecretRef | None = None
    """A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, for aws-msk-iam. Omitted, the pod's own
    AWS identity is used."""

    rules = (
        *(_field_of(("scram-sha-512", "scram-sha-256", "plain"), it) for it in ("username", "password_secret_ref")),
        *(_field_of(("oauth",), it) for it in ("token_endpoint_uri", "client_id", "client_secret_ref")),
        *(_field_of(("oauth",), it, required=False) for it in ("scope", "extensions", "ca_secret_ref")),
        _field_of(("aws-msk-iam",), "region"),
        _field_of(("aws-msk-iam",), "credentials_secret_ref", required=False),
    )


class NamedTopic(Spec):
    name: TopicName | None = None
    """The topic's name."""


class ChangeTopic(Spec):
    name: ChangeTopicName | None = None
    """The change topic's name; <namespace>.<name> if omitted. It cannot be changed."""
    managed: bool = True
    """Whether Headrace creates the graph's topics. If false, an admin has made them."""
    replicas: int | None = Field(default=None, ge=1, le=32)
    """The replication factor. Omitted, it is 3 if there are that many brokers, or the cluster's default if higher."""
    config: dict[str, _Setting] = Field(default_factory=dict, max_length=64)
    """Kafka settings of the change topic, such as retention.ms."""

    rules = (
        FieldsRule(
            "config",
            "compaction would discard changes; set cleanup.policy to delete, or leave it out",
            "!has(self.config) || !('cleanup.policy' in self.config) || self.config['cleanup.policy'] == 'delete'",
            lambda self: self.config.get("cleanup.policy", "delete") == "delete",
        ),
    )


class Queue(Spec):
    bootstrap_servers: Brokers
    """Kafka brokers, as host:port, separated by commas."""
    topic: ChangeTopic = Field(default_factory=ChangeTopic)
    """The topic that carries the changes."""
    error_topic: NamedTopic | None = None
    """Receives every change that was skipped or caused an abort; <topic>-error if omitted."""
    conflict_topic: NamedTopic | None = None
    """Receives constraint violations, for targets that ask for it; <topic>-conflict-tx if omitted."""
    tls: Tls | None = None
    """Connect with TLS."""
    authentication: Authentication | None = None
    """Authenticate with SASL."""

    rules = (
        FieldsRule(
            "tls",
            "MSK takes IAM logins only over TLS; add tls: {}",
            "has(self.tls) || !has(self.authentication) || self.authentication.type != 'aws-msk-iam'",
            lambda self: bool(self.tls or not self.authentication or self.authentication.type != "aws-msk-iam"),
        ),
    )
    immutable = (Immutable("topic.name", "the topic's name cannot be changed; restore it, or make a new graph"),)
