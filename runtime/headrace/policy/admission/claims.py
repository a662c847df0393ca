"""The topic, slot and publication that only one graph may use, as far as manifests can tell.

Two addresses or two Secrets may still lead to one server. Only the modules can see that.
"""

from collections.abc import Iterator
from typing import NamedTuple

from headrace.policy.admission.duplicates import Refusal
from headrace.spec.names import resolve_names
from headrace.spec.resources import ReplicationGraph


class Claim(NamedTuple):
    what: str
    server: str
    name: str


def claims(graph: ReplicationGraph) -> Iterator[Claim]:
    namespace, source = graph.metadata.namespace, graph.spec.source
    names = resolve_names(namespace, graph.metadata.name, graph.spec)
    for broker in graph.spec.queue.bootstrap_servers.split(","):
        yield Claim("topic", _qualified(broker.strip(), namespace), names.topic)
    if uri := source.connection.uri_secret_ref:
        server = database = f"{namespace}/{uri.name}/{uri.key}"
    else:
        server = _qualified(f"{source.connection.host}:{source.connection.port or 5432}", namespace)
        database = f"{server}/{source.connection.database}"
    yield Claim("slot", server, names.slot)
    if source.publication.managed:
        yield Claim("publication", database, names.publication)


def taken(claim: Claim, holder: ReplicationGraph) -> Refusal:
    field = "spec.queue.topic.name" if claim.what == "topic" else f"spec.source.{claim.what}.name"
    return Refusal(
        f"{claim.what.capitalize()}InUse",
        f"Not started, because {claim.what} {claim.name} is in use by graph {holder.metadata.namespace}/"
        f"{holder.metadata.name}; delete this graph and create it with another {field}",
    )


def _qualified(address: str, namespace: str) -> str:
    """A name without a dot means a different Service in each namespace."""
    return address.lower() if "." in address else f"{namespace}/{address.lower()}"
