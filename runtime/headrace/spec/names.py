"""The names that a graph uses on the source and in Kafka."""

import hashlib
import re

from headrace.spec.base import Model
from headrace.spec.graph import GraphSpec


class Names(Model):
    slot: str
    """The replication slot."""
    publication: str
    """The publication."""
    insert_only_publication: str
    """The publication of the insertOnly tables."""
    topic: str
    """The change topic."""
    error_topic: str
    """The topic of changes that were skipped or caused an abort."""
    conflict_topic: str
    """The topic of constraint violations."""
    control_topic: str
    """The topic on which appliers ask capture for a copy."""


def resolve_names(namespace: str, name: str, spec: GraphSpec) -> Names:
    # The digest keeps a-b/c apart from a/b-c, and long names apart once they are cut.
    digest = hashlib.sha256(f"{namespace}/{name}".encode()).hexdigest()[:8]
    default = re.sub(r"[^a-z0-9]", "_", f"headrace_{namespace}_{name}")[:44] + f"_{digest}"
    publication = spec.source.publication.name or default
    queue = spec.queue
    topic = queue.topic.name or f"{namespace}.{name}"
    return Names(
        slot=spec.source.slot.name or default,
        publication=publication,
        insert_only_publication=publication.encode()[:55].decode(errors="ignore") + "_inserts",
        topic=topic,
        error_topic=(queue.error_topic and queue.error_topic.name) or f"{topic}-error",
        conflict_topic=(queue.conflict_topic and queue.conflict_topic.name) or f"{topic}-conflict-tx",
        control_topic=f"{topic}-control",
    )
