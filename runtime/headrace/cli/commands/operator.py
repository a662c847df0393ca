"""`headrace operator`. Each process imports only the part of the control plane that it runs."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Coroutine
from importlib.metadata import version
from typing import Any
from uuid import uuid4

import click

from headrace.cli.flags import current_flags
from headrace.local.errors import CommandError
from headrace.logs import configure_logging
from headrace.spec.pods import Pods
from headrace_operator.options import Access, Election, WebhookIdentity, WorkloadOptions

_namespaces = click.option(
    "-n", "--namespace", "namespaces", multiple=True, metavar="NAME", help="Serve only this one. May be repeated."
)
_address = click.option("--address", default="127.0.0.1", show_default=True, help="Where to listen; empty for all.")
_metrics_port = click.option("--metrics-port", type=int, metavar="PORT", help="Serve /metrics, /healthz and /readyz.")


@click.group(invoke_without_command=True)
@click.option("--kubeconfig", metavar="FILE", help="The kubeconfig file to use.")
@click.option("--context", metavar="NAME", help="The kubeconfig context to use.")
@_namespaces
@click.option("--image", envvar="HEADRACE_IMAGE", help="The modules' image; headrace:<this version> if omitted.")
@click.option("--pull-policy", type=click.Choice(["Always", "IfNotPresent", "Never"]), default="IfNotPresent")
@click.option("--pull-secret", "pull_secrets", multiple=True, metavar="NAME", help="In each graph's namespace.")
@click.option("--pod-defaults", default="{}", metavar="JSON", help="Defaults for each graph's spec.pods.")
@click.option("--fs-group", type=click.IntRange(0), default=65532, help="The modules' fsGroup; 0 leaves it unset.")
@click.option("--cleanup-seconds", type=click.IntRange(1), default=90, help="How long to try to drop a slot.")
@click.option("--issue-certificate", metavar="NAMESPACE/NAME", help="Keep this webhook's certificate valid.")
@click.option("--lease", metavar="NAMESPACE/NAME", help="Work only while holding this Lease.")
@_address
@_metrics_port
def command(
    kubeconfig: str | None,
    context: str | None,
    namespaces: tuple[str, ...],
    image: str | None,
    pod_defaults: str,
    fs_group: int,
    issue_certificate: str | None,
    lease: str | None,
    address: str,
    metrics_port: int | None,
    **workload: Any,
) -> None:
    """Run the operator, in a pod or against the current kubeconfig. Two for one namespace must share a --lease."""
    flags = current_flags()
    flags.kubeconfig, flags.context = kubeconfig or flags.kubeconfig, context or flags.context
    if click.get_current_context().invoked_subcommand:
        return
    from headrace_operator.controller import run_controller

    try:
        defaults = Pods.model_validate_json(pod_defaults)
    except ValueError as error:
        raise click.BadParameter(f"give JSON in the form of spec.pods: {error}", param_hint="--pod-defaults") from error
    image = image or f"headrace:{version('headrace')}"
    options = WorkloadOptions(image, pod_defaults=defaults, fs_group=fs_group or None, **workload)
    identity = WebhookIdentity(*_split(issue_certificate)) if issue_certificate else None
    # A restarted container keeps its pod's name, and so need not wait for its own Lease to lapse.
    election = Election(*_split(lease), os.environ.get("HEADRACE_INSTANCE") or uuid4().hex) if lease else None
    _run(run_controller(_access(namespaces), options, identity, election, address, metrics_port))


@command.command()
@click.argument("name", metavar="NAMESPACE/NAME")
@_namespaces
@_address
@click.option("--port", default=9443, show_default=True, help="The port for reviews.")
@_metrics_port
def webhook(name: str, namespaces: tuple[str, ...], address: str, port: int, metrics_port: int | None) -> None:
    """Run the admission webhook, with the certificate in the Secret NAMESPACE/NAME."""
    from headrace_operator.webhook import run_webhook

    _run(run_webhook(_access(namespaces), WebhookIdentity(*_split(name)), address, port, metrics_port))


@command.command()
@_namespaces
def release(namespaces: tuple[str, ...]) -> None:
    """Remove Headrace's finalizer from every graph, once the operator is uninstalled."""
    from headrace_operator.uninstall import release_graphs

    _run(release_graphs(_access(namespaces)))


def _access(namespaces: tuple[str, ...]) -> Access:

    flags = current_flags()
    return Access(flags.kubeconfig, flags.context, namespaces or ((flags.namespace,) if flags.namespace else ()))


def _split(text: str) -> tuple[str, str]:
    namespace, _, name = text.partition("/")
    if not (namespace and name):
        raise click.BadParameter(f"write {text!r} as NAMESPACE/NAME")
    return namespace, name


def _run(process: Coroutine[Any, Any, None]) -> None:
    from headrace_operator.cluster import OperatorError

    configure_logging()
    # kopf would log a line for every event that it hands over.
    logging.getLogger("kopf").setLevel(logging.WARNING)
    # Until kopf sets its own. A container's first process would ignore the signal, and might yet take the Lease.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        asyncio.run(process)
    except OperatorError as error:
        raise CommandError(str(error)) from error
