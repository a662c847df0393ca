"""The operator's store, queue and builders."""

import asyncio

from headrace.spec.pods import Pods
from headrace.spec.resources import ReplicationGraph
from headrace_operator.api import ApiError
from headrace_operator.cache import Cache
from headrace_operator.kinds import DEPLOYMENT, HANDLER, Key
from headrace_operator.naming import workload_name
from headrace_operator.options import WorkloadOptions
from headrace_operator.workloads import build_workloads
from headrace_operator.workqueue import WorkQueue
from tests.support.manifests import Object, graph, handler, target

SHOP, OTHER = Key("ns", "shop"), Key("ns", "other")


def version(number: int, name: str = "skip", **spec: object) -> Object:
    metadata = {"name": name, "namespace": "ns", "resourceVersion": str(number), "generation": number}
    return handler(name, **spec) | {"metadata": metadata}


def test_store_keeps_the_newest_and_tells_both_graphs_of_a_move() -> None:
    told: list[Key] = []
    store = Cache(lambda key, _: told.append(key))
    for body in (version(2), version(1, continueMax=1), version(3, graph="other")):
        store.put(HANDLER, body)
    assert told == [SHOP, SHOP, OTHER]
    assert (len(store.handlers(SHOP)), len(store.handlers(OTHER))) == (0, 1)


def test_edit_that_comes_back_with_our_own_write_is_not_lost() -> None:
    told: list[Key] = []
    store = Cache(lambda key, _: told.append(key))
    store.put(HANDLER, version(1))
    store.put(HANDLER, version(3, continueMax=1), ours=True)
    assert told == [SHOP, SHOP]


def test_sweep_forgets_what_a_list_lacks_but_not_what_came_after_it() -> None:
    store = Cache(lambda *_: None)
    for number, name in enumerate(("deleted", "listed", "newer"), 1):
        store.put(HANDLER, version(number, name))
    store.keep_only(HANDLER, None, {("ns", "listed")}, version=2)
    assert [each.resource.metadata.name for each in store.handlers(SHOP)] == ["listed", "newer"]


def test_queue_retries_and_a_stuck_graph_delays_no_other() -> None:
    runs: list[Key] = []

    async def scenario() -> None:
        queue, recovered = WorkQueue(), asyncio.Event()

        async def job(key: Key) -> None:
            runs.append(key)
            if key == SHOP:
                queue.add(SHOP)
                await asyncio.Event().wait()
            elif runs.count(OTHER) == 1:
                raise ApiError(409, "changed")
            recovered.set()

        workers = [asyncio.create_task(queue.work(job)) for _ in range(3)]
        for key in (SHOP, SHOP, OTHER):
            queue.add(key)
        await asyncio.wait_for(recovered.wait(), 10)
        for worker in workers:
            worker.cancel()

    asyncio.run(scenario())
    assert sorted(runs) == [OTHER, OTHER, SHOP]


def test_two_graphs_never_spell_one_workload_name() -> None:
    modules = [
        ("a", "applier/b-capture"),
        ("a-applier-b", "capture"),
        ("g" * 62 + "a", "capture"),
        ("g" * 63, "capture"),
    ]
    assert len({workload_name(*module) for module in modules}) == len(modules)


def test_pod_settings_are_layered_from_the_chart_to_the_target() -> None:
    limits = {"limits": {"memory": "1Gi"}}
    body = graph(
        pods={"labels": {"team": "graph"}}, targets=[target(pods={"labels": {"team": "own"}, "resources": limits})]
    )
    options = WorkloadOptions("image", pod_defaults=Pods(labels={"team": "chart", "cost": "chart"}))
    built = build_workloads(ReplicationGraph.model_validate(body), [], options)
    capture, applier = (each["spec"]["template"] for kind, each in built if kind is DEPLOYMENT)
    assert [(t["metadata"]["labels"]["team"], t["metadata"]["labels"]["cost"]) for t in (capture, applier)] == [
        ("graph", "chart"),
        ("own", "chart"),
    ]
    assert applier["spec"]["containers"][0]["resources"] == limits
    assert capture["spec"]["containers"][0]["resources"]["requests"]
