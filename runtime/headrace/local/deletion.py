"""Ends a local graph for good, by the rules that the operator follows in a cluster."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager

from headrace.capture.cleanup import clean_up
from headrace.capture.slots import read_slot
from headrace.capture.source import Source
from headrace.local.errors import CommandError
from headrace.local.files import GraphFiles
from headrace.local.lock import take_lock
from headrace.local.manifests import Manifests
from headrace.local.scratch import scratch_secrets
from headrace.policy.configs import CAPTURE, module_configs
from headrace.policy.errors import HeadraceError
from headrace.spec.module import CaptureConfig
from headrace.spec.report import ModuleState
from headrace.spec.resources import ReplicationGraph

# The walsender of a run that has just ended takes a moment to notice.
_READER_SECONDS = 5


@contextmanager
def stopped(files: GraphFiles) -> Iterator[None]:
    """Keeps a run from starting meanwhile."""
    lock = take_lock(files.lock)
    try:
        yield
    finally:
        os.close(lock)


def owns_slot(files: GraphFiles) -> bool:
    path = files.module(CAPTURE).state
    try:
        return ModuleState.model_validate_json(path.read_bytes()).capture.owns_slot
    except FileNotFoundError:
        return False
    except ValueError:
        raise CommandError(f"cannot read {path}, so nothing was changed; use the release that wrote it") from None


def clean_source(graph: ReplicationGraph, manifests: Manifests) -> None:
    config = module_configs(graph, [])[CAPTURE]
    assert isinstance(config, CaptureConfig)
    with scratch_secrets(manifests.secrets_for(graph, config)) as secrets:
        try:
            _refuse_if_read(Source(config, secrets))
            clean_up(config, secrets)
        except HeadraceError as error:
            raise CommandError(
                f"{error.message} Slot {config.names.slot} may still hold WAL. The state is kept, so run this again."
            ) from error


def remove_state(files: GraphFiles) -> None:
    shutil.rmtree(files.folder)


def _refuse_if_read(source: Source) -> None:
    """No run is using this state, so a reader is the same graph elsewhere, as after a move to a cluster."""
    name, deadline = source.config.names.slot, time.monotonic() + _READER_SECONDS
    with source.server.connect() as database:
        while (slot := read_slot(database, name)) and slot.holder:
            if time.monotonic() > deadline:
                raise CommandError(
                    f"slot {name} is being read from elsewhere, so nothing was changed; stop that reader, "
                    "or set deletionPolicy: Retain to remove only the local state"
                )
            time.sleep(0.1)
