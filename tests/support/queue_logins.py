"""Ways to sign in to Kafka, and those that the schema alone refuses, each with the field's path and the cure."""

from tests.support.manifests import graph

SCRAM = {"type": "scram-sha-512", "username": "shop", "passwordSecretRef": {"name": "user"}}
OAUTH = {
    "type": "oauth",
    "tokenEndpointUri": "https://issuer.example:8443/realms/shop/token",
    "clientId": "shop",
    "clientSecretRef": {"name": "client"},
}
MSK = {"type": "aws-msk-iam", "region": "eu-west-1"}
_PATH = "spec.queue.authentication"


def with_login(login):
    return graph(queue={"tls": {}, "authentication": login})


REFUSED = [
    (with_login({"type": "plain", "username": "shop"}), f"{_PATH}.passwordSecretRef", "give passwordSecretRef"),
    (with_login({"type": "oauth"}), f"{_PATH}.tokenEndpointUri", "give tokenEndpointUri"),
    (with_login({"type": "aws-msk-iam"}), f"{_PATH}.region", "give region"),
    (with_login(OAUTH | {"username": "shop"}), f"{_PATH}.username", "remove it"),
    (with_login(SCRAM | {"scope": "kafka"}), f"{_PATH}.scope", "only for type oauth"),
    (with_login(OAUTH | {"tokenEndpointUri": "file:///token"}), f"{_PATH}.tokenEndpointUri", "https://"),
    (with_login(OAUTH | {"tokenEndpointUri": "https://a:b@issuer/"}), f"{_PATH}.tokenEndpointUri", "no user"),
    (with_login(MSK | {"region": "Ireland"}), f"{_PATH}.region", "such as eu-west-1"),
    (graph(queue={"authentication": MSK}), "spec.queue.tls", "only over TLS"),
]
