"""The listeners that a broker can have beside its plain one."""

from typing import Literal

from headrace_lab.broker import Broker
from headrace_lab.certificates import Authority
from headrace_lab.tokens import AUDIENCE, TokenIssuer

Listener = Literal["tls", "mtls", "scram", "scram-tls", "oauth-tls", "iam-tls", "proxied"]

PROTOCOLS: dict[Listener, str] = {
    "tls": "SSL",
    "mtls": "SSL",
    "scram": "SASL_PLAINTEXT",
    "scram-tls": "SASL_SSL",
    "oauth-tls": "SASL_SSL",
    "iam-tls": "SASL_SSL",
    "proxied": "PLAINTEXT",
}
MECHANISMS = ("SCRAM-SHA-256", "SCRAM-SHA-512")
_OAUTH = "org.apache.kafka.common.security.oauthbearer"
SCRAM_LOGIN = "org.apache.kafka.common.security.scram.ScramLoginModule required;"


def listener_properties(broker: Broker, bound: dict[Listener, str], advertised: dict[Listener, str]) -> dict[str, str]:
    def urls(addresses: dict[Listener, str]) -> list[str]:
        return [f"PLAINTEXT://{broker.address}", *(f"{_name(kind)}://{at}" for kind, at in addresses.items())]

    protocols = ["PLAINTEXT:PLAINTEXT", "CONTROLLER:PLAINTEXT", *(f"{_name(kind)}:{PROTOCOLS[kind]}" for kind in bound)]
    properties = {
        "listeners": ",".join([*urls(bound), f"CONTROLLER://{broker.host}:{broker.controller_port}"]),
        "advertised.listeners": ",".join(urls(advertised)),
        "listener.security.protocol.map": ",".join(protocols),
        "sasl.enabled.mechanisms": ",".join(MECHANISMS),
    }
    for kind in bound:
        prefix = f"listener.name.{_name(kind).lower()}"
        if kind == "mtls":
            properties[f"{prefix}.ssl.client.auth"] = "required"
        if kind.startswith("scram"):
            properties |= {f"{prefix}.{mechanism.lower()}.sasl.jaas.config": SCRAM_LOGIN for mechanism in MECHANISMS}
    return properties


def token_properties(issuer: TokenIssuer) -> dict[str, object]:
    """Kafka's own validator checks OIDC tokens against the issuer's keys. For IAM, the lab's asks the issuer."""
    validators: dict[Listener, str] = {
        "oauth-tls": f"{_OAUTH}.OAuthBearerValidatorCallbackHandler",
        "iam-tls": "IamValidator",
    }
    properties: dict[str, object] = {
        "sasl.oauthbearer.jwks.endpoint.url": issuer.keys_uri,
        "sasl.oauthbearer.expected.audience": AUDIENCE,
        # With any value here, a connection ends with its token unless the client presents a new one.
        "connections.max.reauth.ms": 3_600_000,
    }
    login = f'{_OAUTH}.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"'
    for kind, validator in validators.items():
        prefix = f"listener.name.{_name(kind).lower()}"
        properties |= {
            f"{prefix}.sasl.enabled.mechanisms": "OAUTHBEARER",
            f"{prefix}.oauthbearer.sasl.jaas.config": f"{login};",
            f"{prefix}.oauthbearer.sasl.server.callback.handler.class": validator,
        }
    return properties


def tls_properties(broker: Broker, authority: Authority) -> dict[str, str]:
    pair = authority.issue(f"broker{broker.node_id}", hosts=[broker.host, "localhost"])
    keystore = broker.directory / "keystore.pem"
    keystore.touch(mode=0o600)
    keystore.write_bytes(pair.key.read_bytes() + pair.certificate.read_bytes())
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(keystore),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(authority.certificate),
    }


def _name(kind: Listener) -> str:
    return kind.upper().replace("-", "_")
