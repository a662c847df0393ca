"""`headrace module`: the process inside a capture or applier pod, and under `headrace run`."""

import gc
import json
import os
import secrets as tokens
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import click

from headrace.files import replace
from headrace.logs import configure_logging
from headrace.module.commands import serve_commands
from headrace.module.metrics import ModuleCollector, serve_metrics
from headrace.module.pod.api import PodApi
from headrace.module.pod.deletion import DeletionWatch
from headrace.module.pod.kept_secrets import KeptSecrets
from headrace.module.reporter import Reporter
from headrace.module.stores import ConfigMapStore, FileStore
from headrace.spec.base import fingerprint
from headrace.spec.commands import COMMAND_PORT, METRICS_PORT
from headrace.spec.module import AnyConfig, ApplierConfig, CaptureConfig, parse_config, secret_keys

if TYPE_CHECKING:
    from headrace.applier.module import Applier
    from headrace.capture.module import Capture

_PATH = click.Path(path_type=Path)
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
_WAKE_SIGNAL = signal.SIGUSR1


@click.command("module", hidden=True)
@click.option("--config", "config_file", type=_PATH, required=True)
@click.option("--secrets", type=_PATH, required=True)
@click.option("--state-file", type=_PATH)
@click.option("--state-configmap")
@click.option("--endpoint-file", type=_PATH, help="Use free loopback ports, and write them here.")
@click.option("--cleanup", is_flag=True, help="Drop the graph's slot and publications, and exit.")
def command(
    config_file: Path,
    secrets: Path,
    state_file: Path | None,
    state_configmap: str | None,
    endpoint_file: Path | None,
    cleanup: bool,
) -> None:
    """Run one capture or applier."""
    config = parse_config(config_file.read_text())
    name = "capture" if isinstance(config, CaptureConfig) else f"applier/{config.target.name}"
    configure_logging(graph=config.graph, module=name)
    if state_configmap:
        _run_in_pod(config, name, secrets, state_configmap, cleanup)
    elif cleanup and isinstance(config, CaptureConfig):
        from headrace.cli.commands.module_cleanup import clean_up_in_job

        clean_up_in_job(config, secrets)
        return
    elif state_file:
        _start(config, name, secrets, FileStore(state_file), endpoint_file)
        signal.sigwait(_STOP_SIGNALS)
    else:
        raise click.UsageError("Give --state-file or --state-configmap.")
    # Every hand-over survives a crash, so there is nothing to wind down.
    sys.stderr.flush()
    os._exit(0)


def _run_in_pod(config: AnyConfig, name: str, secrets: Path, state: str, cleanup: bool) -> None:
    """Returns once the pod is told to stop. A container that ended sooner would only be started again."""
    api = PodApi()
    store = ConfigMapStore(api, state)
    if isinstance(config, ApplierConfig):
        _start(config, name, secrets, store)
        signal.sigwait(_STOP_SIGNALS)
        return
    from headrace.cli.commands.module_cleanup import become_cleanup, clean_up_in_pod

    deletion = DeletionWatch(api, config.graph.partition("/")[2])
    kept = KeptSecrets(secrets, secret_keys(config))
    if cleanup or deletion.is_confirmed():
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        clean_up_in_pod(config, kept.latest(), store, deletion)
        signal.sigwait(_STOP_SIGNALS)
        return

    main_thread, deleted = threading.get_ident(), threading.Event()

    def watch() -> None:
        deletion.wait()
        deleted.set()
        signal.pthread_kill(main_thread, _WAKE_SIGNAL)

    signal.pthread_sigmask(signal.SIG_BLOCK, {_WAKE_SIGNAL})
    _start(config, name, secrets, store)
    kept.follow()
    threading.Thread(target=watch, name="deletion", daemon=True).start()
    while signal.sigwait({*_STOP_SIGNALS, _WAKE_SIGNAL}) == _WAKE_SIGNAL:
        if deleted.is_set():
            become_cleanup()
    if deleted.is_set() or deletion.is_confirmed():
        # A blocked signal stays pending across the exec, and so ends the clean-up's process once that is done.
        signal.raise_signal(signal.SIGTERM)
        become_cleanup()


def _start(config: AnyConfig, name: str, secrets: Path, store: FileStore, endpoint_file: Path | None = None) -> None:
    reporter = Reporter(store, os.environ.get("HEADRACE_INSTANCE", ""), fingerprint(config))

    # Blocked before any thread starts, so that only the main thread's wait receives them.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    module = _build(config, secrets, reporter)
    wal_limit = config.source.slot.max_retained_wal_bytes if isinstance(config, CaptureConfig) else None
    collector = ModuleCollector(reporter, {"graph": config.graph, "module": name}, wal_limit)
    if endpoint_file:
        token = tokens.token_urlsafe()
        ports = {
            "commandPort": serve_commands(0, token, module.commands),
            "metricsPort": serve_metrics("127.0.0.1", 0, reporter, collector),
        }
        replace(endpoint_file, json.dumps({"pid": os.getpid(), "token": token, **ports}).encode())
    else:
        serve_commands(COMMAND_PORT, None, module.commands)
        serve_metrics("", METRICS_PORT, reporter, collector)
    reporter.start()
    # A batch is many small lists with no cycles, which the collector would otherwise walk again and again.
    gc.freeze()
    gc.set_threshold(200_000)

    def work() -> None:
        try:
            module.run()
        finally:
            os._exit(1)

    threading.Thread(target=work, name="module", daemon=True).start()


def _build(config: AnyConfig, secrets: Path, reporter: Reporter) -> "Capture | Applier":
    if isinstance(config, CaptureConfig):
        from headrace.capture.module import Capture

        return Capture(config, secrets, reporter)
    from headrace.applier.module import Applier

    return Applier(config, secrets, reporter)
