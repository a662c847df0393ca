"""Turns the queue's spec and its Secrets into client settings."""

from functools import partial
from typing import Any

from headrace.module.kafka.msk import sign_token
from headrace.module.roots import system_roots
from headrace.module.secrets import Secrets
from headrace.spec.connections import Authentication, CaRef, Queue
from headrace.spec.handler import Edge
from headrace.stream.kafka import Kafka


def connect_queue(queue: Queue, secrets: Secrets, edge: Edge) -> Kafka:
    protocol = "ssl" if queue.tls else "plaintext"
    settings: dict[str, Any] = {"bootstrap.servers": queue.bootstrap_servers, "security.protocol": protocol}
    if queue.tls:
        settings["ssl.ca.location"] = _roots(queue.tls.ca_secret_ref, secrets)
    if queue.tls and queue.tls.client_cert_secret_ref:
        certificate, key = secrets.client_certificate(queue.tls.client_cert_secret_ref)
        settings |= {"ssl.certificate.location": str(certificate), "ssl.key.location": str(key)}
    if login := queue.authentication:
        settings |= {"security.protocol": f"sasl_{protocol}", **_sasl(login, secrets, edge)}
    return Kafka(settings, edge)


def _sasl(login: Authentication, secrets: Secrets, edge: Edge) -> dict[str, Any]:
    """Either kind of token is renewed by a thread of the client's own, so one that is never polled stays signed in."""
    if password := login.password_secret_ref:
        return {
            "sasl.mechanism": login.type.upper(),
            "sasl.username": login.username,
            "sasl.password": secrets.text(password.name, password.key),
        }
    if secret := login.client_secret_ref:
        optional = {
            "sasl.oauthbearer.scope": login.scope,
            "sasl.oauthbearer.extensions": ",".join(map("=".join, (login.extensions or {}).items())),
        }
        return {
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.token.endpoint.url": login.token_endpoint_uri,
            "sasl.oauthbearer.client.id": login.client_id,
            "sasl.oauthbearer.client.secret": secrets.text(secret.name, secret.key),
            "https.ca.location": _roots(login.ca_secret_ref, secrets),
            **{name: value for name, value in optional.items() if value},
        }
    tokens = partial(sign_token, login, secrets, edge)
    # A client would only time out, so the first token is signed here, where a failure can say why.
    tokens()
    return {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": tokens}


def _roots(ca: CaRef | None, secrets: Secrets) -> str:
    return str(secrets.path(ca.name, ca.key)) if ca else system_roots() or "probe"
