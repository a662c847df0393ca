"""How many copies a new topic gets, and how many of them must have a record. It keeps both for good."""

from typing import NamedTuple

SAFE_REPLICAS = 3


class ClusterDefaults(NamedTuple):
    """Kafka's own defaults stand in for those of a cluster that does not show them."""

    replicas: int = 1
    in_sync: int = 1

    @property
    def replicas_to_try(self) -> range:
        """From the best to the least that will do."""
        return range(max(self.replicas, SAFE_REPLICAS), self.replicas - 1, -1)

    def in_sync_setting(self, replicas: int) -> dict[str, str]:
        """Empty where the cluster's value suits, so that the topic follows it."""
        wanted = min(replicas, max(self.in_sync, 2 if replicas >= SAFE_REPLICAS else 1))
        # A lone replica could meet no higher value, should the cluster hide one.
        return {"min.insync.replicas": str(wanted)} if wanted != self.in_sync or replicas == 1 else {}
