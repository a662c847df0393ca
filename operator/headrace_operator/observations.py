"""What the cluster shows of a graph's modules."""

from headrace.policy.configs import CAPTURE
from headrace.policy.status.topology import Observation
from headrace.spec.module import CLEANED_UP_KEY
from headrace_operator import naming
from headrace_operator.cache import Cache
from headrace_operator.kinds import CONFIG_MAP, DEPLOYMENT, POD, Key
from headrace_operator.summaries import ChildSummary, GraphSummary


def observe(cache: Cache, key: Key, graph: GraphSummary) -> dict[str, Observation]:
    pods = {name: pod for name, pod in cache.children(key, POD).items() if not pod.terminating}
    deployments = cache.children(key, DEPLOYMENT).values()
    observations = {}
    for module, holder in _state_holders(cache, key, graph).items():
        report = holder.state.report if holder.state else None
        writer = pods.get(report.instance) if report else None
        troubled = [part for part in (*deployments, *pods.values(), holder) if part.module == module and part.problem]
        observations[module] = Observation(
            report,
            alive=bool(writer and writer.ready and writer.module == module),
            problem=troubled[0].problem if troubled else None,
            transient=bool(troubled and troubled[0].transient),
        )
    return observations


def owns_slot(cache: Cache, key: Key, graph: GraphSummary) -> bool:
    """Foreground deletion removes capture's state first, so status stands in for it."""
    holder = _state_holders(cache, key, graph).get(CAPTURE)
    if holder and holder.state:
        return holder.state.capture.owns_slot and not has_cleaned_up(cache, key, graph)
    return graph.status.owns_slot


def has_cleaned_up(cache: Cache, key: Key, graph: GraphSummary) -> bool:
    """Whether capture itself has dropped the slot and the publications, on learning of the deletion."""
    holder = _state_holders(cache, key, graph).get(CAPTURE)
    return bool(holder and holder.data and CLEANED_UP_KEY in holder.data)


def _state_holders(cache: Cache, key: Key, graph: GraphSummary) -> dict[str, ChildSummary]:
    return {
        holder.module: holder
        for name, holder in cache.children(key, CONFIG_MAP).items()
        if holder.owner_uid in (None, graph.metadata.uid) and name == naming.state_name(key.name, holder.module)
    }
