"""Dropping a deleted graph's slot and publications: in the operator's Job, or in capture's own pod.

A namespace that is being deleted admits no Job and loses its Secrets. Capture's pod is there already and has kept
its Secrets, so it tries first.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import click

from headrace.capture.cleanup import clean_up
from headrace.logs import log
from headrace.module.pod.deletion import DeletionWatch
from headrace.module.stores import ConfigMapStore
from headrace.policy.errors.exceptions import HeadraceError
from headrace.spec.module import CaptureConfig
from headrace.spec.report import ModuleState

_RETRY_SECONDS = 1


def clean_up_in_job(config: CaptureConfig, secrets: Path) -> None:
    try:
        clean_up(config, secrets)
    except HeadraceError as error:
        raise click.ClickException(str(error)) from error


def become_cleanup() -> NoReturn:
    """Replacing the process ends every thread and connection at once, so none can make the slot again."""
    sys.stderr.flush()
    os.execv(sys.executable, [*sys.orig_argv, "--cleanup"])


def clean_up_in_pod(config: CaptureConfig, secrets: Path, store: ConfigMapStore, deletion: DeletionWatch) -> None:
    """For a deletion that has just been confirmed. Each further attempt asks again, lest it meet a successor's slot."""
    try:
        state = store.load()
    except OSError as error:
        log.warning("cannot tell whether the slot is this graph's, so it stays", cause=str(error))
        return
    if not (state and ModuleState.model_validate_json(state).capture.owns_slot):
        return
    while not _attempt(config, secrets):
        time.sleep(_RETRY_SECONDS)
        if not deletion.is_confirmed():
            return
    # Without this note the operator only repeats the work, or warns of a slot that is gone.
    with suppress(OSError):
        store.note_cleaned_up()


def _attempt(config: CaptureConfig, secrets: Path) -> bool:
    try:
        clean_up(config, secrets)
    except HeadraceError as error:
        log.warning(str(error), reason=error.report.reason)
        return False
    log.info("the graph is being deleted, so its slot and publications were dropped", slot=config.names.slot)
    return True
