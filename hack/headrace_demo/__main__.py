"""The demo's story. It runs inside the lab, which hack/demo starts."""

import os
import tempfile
from contextlib import ExitStack, chdir
from pathlib import Path

import click
import yaml
from psycopg.conninfo import make_conninfo

from headrace.spec.report import State
from headrace.spec.status import GraphStatus
from headrace_demo.stage import Cluster, LocalRun, in_background, quietly, tell

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SERVERS = {"bank": "LAB_SOURCE", "reporting": "LAB_TARGET", "archive": "LAB_TARGET"}


@click.command()
@click.option("--local", is_flag=True, help="Use `headrace run`, and no cluster.")
@click.option("--picture", type=click.Path(path_type=Path, resolve_path=True), help="Save the red edge here, as SVG.")
def main(local: bool, picture: Path | None) -> None:
    with ExitStack() as stack:
        stack.enter_context(chdir(stack.enter_context(tempfile.TemporaryDirectory())))
        stage = LocalRun(stack) if local else Cluster()

        tell("A pgbench database takes 200 transactions a second. Two targets have its schema, and no rows.")
        uris = _create_databases()
        in_background(stack, Path("pgbench.log"), "pgbench", "--no-vacuum", "--rate=200", "--time=1800", uris["bank"])

        tell("One manifest copies it, and then streams it through Kafka.")
        stage.apply("secrets.yaml", yaml.safe_dump_all(_secret(name, uri) for name, uri in uris.items()))
        _apply_example(stage, "02-pgbench.yaml")
        stage.wait("the graph to stream", _streaming)
        stage.overview()

        tell("Someone adds a constraint to one target, and a row breaks it. That applier stops; the other goes on.")
        _sql(uris["reporting"], "ALTER TABLE pgbench_accounts ADD CONSTRAINT modest CHECK (abalance < 4950) NOT VALID")
        stage.wait("the edge to turn red", lambda status: status.state is State.ABORTED and status.lag_seconds)
        stage.overview()
        if picture:
            picture.write_text(stage.picture())
        stage.headrace("conflicts show")

        tell("A handler says to record such rows and go on. The applier starts again at the failed transaction.")
        _apply_example(stage, "03-skip-failed-checks.yaml")
        stage.wait("the graph to recover", lambda status: _healthy(status) and status.skipped)
        stage.overview()
        stage.headrace("conflicts list", "--limit", "5")

        tell("The constraint is dropped, and the skipped rows are brought over. pgbench is still writing.")
        _sql(uris["reporting"], "ALTER TABLE pgbench_accounts DROP CONSTRAINT modest")
        stage.headrace("conflicts repair", "--yes")
        stage.headrace("verify")
        stage.wait("the graph to be in sync", lambda status: _healthy(status) and not status.skipped)
        stage.overview()

        tell("Both targets equal the source. The lab now stops.")


def _create_databases() -> dict[str, str]:
    uris = {name: make_conninfo(os.environ[server], dbname=name) for name, server in SERVERS.items()}
    for name, server in SERVERS.items():
        quietly("createdb", "--maintenance-db", os.environ[server], name)
    quietly("pgbench", "--initialize", "--scale=2", uris["bank"])
    schema = quietly("pg_dump", "--schema-only", uris["bank"])
    for name in ("reporting", "archive"):
        _sql(uris[name], schema)
    return uris


def _sql(uri: str, script: str) -> None:
    quietly("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", uri, given=script)


def _secret(name: str, uri: str) -> dict[str, object]:
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"uri": uri}}


def _apply_example(stage: Cluster, name: str) -> None:
    stage.apply(name, (EXAMPLES / name).read_text().replace("kafka:9092", os.environ["LAB_KAFKA"]))


def _streaming(status: GraphStatus) -> bool:
    """The rates are those of the stream, and no longer those of the copy."""
    rates = [node.vectors_per_second for node in status.nodes if node.name.startswith("applier/")]
    return _healthy(status) and all(rate and rate < 2000 for rate in rates)


def _healthy(status: GraphStatus) -> bool:
    return status.state is State.HEALTHY


if __name__ == "__main__":
    main(prog_name="hack/demo")
