"""Turns the queue's spec and its Secrets into client settings."""

from headrace.module.secrets import Secrets
from headrace.spec.connections import Queue
from headrace.spec.handler import Edge
from headrace.stream.kafka import Kafka


def connect_queue(queue: Queue, secrets: Secrets, edge: Edge) -> Kafka:
    protocol = "ssl" if queue.tls else "plaintext"
    settings = {"bootstrap.servers": queue.bootstrap_servers, "security.protocol": protocol}
    if queue.tls and (ca := queue.tls.ca_secret_ref):
        settings["ssl.ca.location"] = str(secrets.path(ca.name, ca.key))
    if queue.tls and queue.tls.client_cert_secret_ref:
        certificate, key = secrets.client_certificate(queue.tls.client_cert_secret_ref)
        settings |= {"ssl.certificate.location": str(certificate), "ssl.key.location": str(key)}
    if login := queue.authentication:
        settings |= {
            "security.protocol": f"sasl_{protocol}",
            "sasl.mechanism": login.type.upper(),
            "sasl.username": login.username,
            "sasl.password": secrets.text(login.password_secret_ref.name, login.password_secret_ref.key),
        }
    return Kafka(settings, edge)
