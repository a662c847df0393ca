"""Measure the control plane at scale. Run it as: hack/lab --api --no-servers -- python hack/scale.py

The graphs and handlers are created through the webhook while the operator is stopped, so that its time is its own.
"""

import asyncio
import statistics
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from itertools import islice

import click
import psutil

from headrace.spec.base import fingerprint
from headrace.spec.handler import Edge
from headrace.spec.module import parse_config
from headrace.spec.report import ErrorReport, ModuleState, Report, State
from headrace_lab.kubectl import Kubectl
from headrace_lab.nodeless import Installation
from headrace_operator.api import Api, connect
from headrace_operator.kinds import CONFIG_MAP, DEPLOYMENT, GRAPH, HANDLER, ApiKind, Body
from headrace_operator.naming import state_name, workload_name
from headrace_operator.options import Access
from headrace_operator.pod_template import CONFIG_KEY
from headrace_operator.status_writer import PACE_SECONDS

HANDLERS_PER_GRAPH = 10
CLIENTS = 2
STATE_CHANGES = 20
DEADLINE_SECONDS = 300


def manifests(namespace: str, name: str) -> Iterator[tuple[ApiKind, Body]]:
    spec = {
        "source": {"connection": {"uriSecretRef": {"name": "source"}}, "tables": [{"name": "public.*"}]},
        "queue": {"bootstrapServers": "kafka:9092"},
        "targets": [{"name": "copy", "connection": {"uriSecretRef": {"name": "target"}}}],
    }
    yield GRAPH, GRAPH.body({"namespace": namespace, "name": name}, spec=spec)
    rule = {"graph": name, "edge": "applier-target", "type": "CONSTRAINT_VIOLATION", "action": "CONTINUE"}
    for index in range(HANDLERS_PER_GRAPH):
        metadata = {"namespace": namespace, "name": f"{name}-{index}"}
        yield HANDLER, HANDLER.body(metadata, spec=rule | {"tables": [f"table_{index}"]})


async def create_all(api: Api, graphs: list[tuple[str, str]]) -> list[float]:
    """The seconds that each request took, of which the webhook's review is a part."""
    waiting = (manifest for graph in graphs for manifest in manifests(*graph))
    seconds = []

    async def client() -> None:
        for kind, body in waiting:
            began = time.monotonic()
            await api.create(kind, body)
            seconds.append(time.monotonic() - began)

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return seconds


async def until(condition: Callable[[], Awaitable[bool]], interval: float) -> None:
    async with asyncio.timeout(DEADLINE_SECONDS):
        while not await condition():
            await asyncio.sleep(interval)


async def all_reconciled(api: Api, graphs: list[tuple[str, str]]) -> bool:
    # Listing everything would slow the operator down, so that waits for the graphs that it comes to last.
    for namespace, name in (max(graphs), graphs[-1]):
        last = await api.get(HANDLER, namespace, f"{name}-{HANDLERS_PER_GRAPH - 1}")
        if not last or last["status"]["observedGeneration"] < 0:
            return False
    for kind in (GRAPH, HANDLER):
        async for page in api.pages(kind, None):
            if any(item["status"]["observedGeneration"] != item["metadata"]["generation"] for item in page["items"]):
                return False
    return True


async def time_abort(api: Api, namespace: str, name: str) -> float:
    """Writes an abort as a module would, and waits for it in the graph's status."""
    deployment = await api.get(DEPLOYMENT, namespace, workload_name(name, "capture"))
    assert deployment
    mounted = deployment["spec"]["template"]["spec"]["volumes"][0]["configMap"]["name"]
    config, holder = [await api.get(CONFIG_MAP, namespace, each) for each in (mounted, state_name(name, "capture"))]
    assert config and holder
    error = ErrorReport(edge=Edge.SOURCE_CAPTURE, reason="Measured", message="An abort, to be timed")
    report = Report(config_hash=fingerprint(parse_config(config["data"][CONFIG_KEY])), state=State.ABORTED, error=error)

    async def shown() -> bool:
        graph = await api.get(GRAPH, namespace, name)
        return graph is not None and graph["status"]["state"] == State.ABORTED

    began = time.monotonic()
    await api.replace(CONFIG_MAP, holder | {"data": {"state.json": ModuleState(report=report).model_dump_json()}})
    await until(shown, 0.01)
    return time.monotonic() - began


def peak_megabytes(process: psutil.Process) -> float:
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6


async def measure(product: Installation, graphs: list[tuple[str, str]], live: bool) -> list[tuple[str, float, float]]:
    """Each figure, with its limit."""
    operator = product.operator
    async with connect(Access()) as api:
        if not live:
            operator.stop()
        began = time.monotonic()
        admissions = await create_all(api, graphs)
        click.echo(f"created {len(admissions)} objects in {time.monotonic() - began:.1f} s")
        if not live:
            began = time.monotonic()
            operator.start()
        await until(lambda: all_reconciled(api, graphs), 0.5)
        seconds = time.monotonic() - began
        process = operator.daemon.process
        assert process
        click.echo(f"the operator used {sum(process.cpu_times()[:2]):.1f} s of CPU and {operator.writes():.0f} writes")
        changes = [await time_abort(api, *graph) for graph in islice(graphs, STATE_CHANGES)]
        # The last change's Event follows its status.
        await asyncio.sleep(1)
        before = operator.writes()
        await asyncio.sleep(PACE_SECONDS * 1.5)
        return [
            ("all reconciled, s", seconds, 60),
            ("slowest state change, s", max(changes), 2),
            ("admission p99, whole request, ms", statistics.quantiles(admissions, n=100)[98] * 1000, 100),
            ("operator's peak memory, MB", peak_megabytes(process), 300),
            ("writes while idle", operator.writes() - before, 0),
        ]


@click.command(help=__doc__)
@click.option("--graphs", default=500, show_default=True)
@click.option("--namespaces", default=10, show_default=True)
@click.option("--live", is_flag=True, help="Create them while the operator runs, and count that time too.")
def main(graphs: int, namespaces: int, live: bool) -> None:
    spaces = [f"scale-{index}" for index in range(namespaces)]
    Kubectl().apply(*({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in spaces))
    with Installation() as product:
        names = [(spaces[index % namespaces], f"graph-{index}") for index in range(graphs)]
        figures = asyncio.run(measure(product, names, live))
    for what, value, limit in figures:
        click.echo(f"{what:34} {value:8.2f}   limit {limit:<4} {'ok' if value <= limit else 'MISSED'}")
    sys.exit(any(value > limit for _, value, limit in figures))


if __name__ == "__main__":
    main()
