"""The command line behind hack/lab."""

import os
import sys
from typing import Any

import click

from headrace_lab.command import exit_on_signals, run_command
from headrace_lab.errors import LabError
from headrace_lab.janitor import run_directory
from headrace_lab.launch import Plan, launch
from headrace_lab.postgres import VERSIONS
from headrace_lab.programs import announce

VERSION = click.IntRange(VERSIONS[0], VERSIONS[-1])


@click.command(context_settings={"allow_interspersed_args": False, "show_default": True})
@click.option("--cluster", is_flag=True, help="Add a cluster that runs pods, with the chart installed.")
@click.option("--api", is_flag=True, help="Add a Kubernetes control plane that has no node.")
@click.option("--no-chart", is_flag=True, help="With --cluster: load the image, but install nothing.")
@click.option("--no-servers", is_flag=True, help="Start neither PostgreSQL nor Kafka.")
@click.option("--no-fsync", is_flag=True, help="Run PostgreSQL with fsync off: for tests, never for benchmarks.")
@click.option("--source-version", type=VERSION, default=VERSIONS[-1], envvar="LAB_SOURCE_VERSION", show_envvar=True)
@click.option("--target-version", type=VERSION, default=VERSIONS[-1], envvar="LAB_TARGET_VERSION", show_envvar=True)
@click.argument("command", nargs=-1, required=True)
def main(command: tuple[str, ...], no_fsync: bool, **options: Any) -> None:
    """Start two PostgreSQL servers and a Kafka broker, run COMMAND, and stop them.

    COMMAND finds the servers in LAB_SOURCE, LAB_TARGET and LAB_KAFKA, their logs under LAB_DIR, and the project's
    programs and PostgreSQL's on PATH. With --cluster or --api it also has kubectl, helm and KUBECONFIG, whose context
    is headrace-lab. With --cluster it has LAB_IMAGE, and pods reach the servers at the same addresses.

    The cluster is kind where a Docker engine answers. Otherwise it is a bare node, which needs root, Debian and cgroup
    v1; COMMAND then runs in the node's network, with no route out. LAB_CLUSTER=kind or node insists on one of them.

    LAB_CACHE moves the downloads. LAB_LOGS names a folder in which to keep the servers' logs.

    The exit status is COMMAND's, or 69 if no cluster can start on this machine, or 70 if the lab fails otherwise.
    """
    plan = Plan(**options)
    if plan.cluster and plan.api:
        raise click.UsageError("--cluster has a control plane already; leave out --api")
    exit_on_signals()
    os.umask(0o022)  # the unprivileged account has to read what is installed
    if no_fsync:
        os.environ["LAB_FSYNC"] = "off"
    try:
        with run_directory() as directory:
            launch(plan, directory)
            sys.exit(run_command(command))
    except LabError as error:
        announce(str(error))
        sys.exit(error.exit_status)


if __name__ == "__main__":
    main(prog_name="hack/lab")
