"""Bringing up what a run asks for, and describing it in the environment that the command inherits."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from headrace_lab.broker import kafka_jars
from headrace_lab.cluster.control_plane import CONTEXT, ControlPlane
from headrace_lab.cluster.product import IMAGE, choose_cluster, install_chart
from headrace_lab.java import java
from headrace_lab.kafka import Kafka
from headrace_lab.lab import Lab
from headrace_lab.postgres import PostgreSQL, postgres_programs
from headrace_lab.programs import announce
from headrace_lab.tools import tool

CLIENT_PROGRAMS = ("psql", "pg*", "createdb", "createuser", "dropdb", "dropuser", "vacuumdb", "reindexdb")


@dataclass(frozen=True)
class Plan:
    cluster: bool
    api: bool
    no_chart: bool
    no_servers: bool
    source_version: int
    target_version: int


def launch(plan: Plan, directory: Path) -> None:
    # Everything is installed first, because the cluster's network has no route out.
    cluster = choose_cluster() if plan.cluster else None
    _install_programs(plan, directory / "bin")
    if cluster:
        announce("starting the cluster and building the image")
        cluster.enter()
    with ThreadPoolExecutor() as pool:
        servers = None if plan.no_servers else pool.submit(_start_servers, plan)
        kubeconfig = cluster.start(IMAGE) if cluster else _start_control_plane() if plan.api else None
    if servers:
        servers.result().publish(directory)
    if kubeconfig:
        os.environ.update(KUBECONFIG=str(kubeconfig), LAB_CONTEXT=CONTEXT, KUBECACHEDIR=str(directory / "kube-cache"))
    if cluster:
        os.environ["LAB_IMAGE"] = IMAGE
        if not plan.no_chart:
            install_chart()


def _install_programs(plan: Plan, links: Path) -> None:
    """PATH gets a folder of links, since a conda environment's own bin would shadow many system programs."""
    programs = [tool("kubectl"), tool("helm")] if plan.cluster or plan.api else []
    if not plan.no_servers:
        java()
        kafka_jars()
        _, newest = map(postgres_programs, sorted([plan.source_version, plan.target_version]))
        programs += [program for pattern in CLIENT_PROGRAMS for program in newest.glob(pattern)]
    links.mkdir()
    for program in programs:
        (links / program.name).symlink_to(program)
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), str(links), os.environ["PATH"]])


def _start_servers(plan: Plan) -> Lab:
    lab = Lab(PostgreSQL(plan.source_version, name="source"), PostgreSQL(plan.target_version, name="target"), Kafka())
    lab.start()
    return lab


def _start_control_plane() -> Path:
    control_plane = ControlPlane()
    control_plane.start()
    return control_plane.kubeconfig
