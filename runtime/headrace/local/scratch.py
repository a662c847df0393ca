"""What lives for one command, and is removed however that ends."""

import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from headrace.local.child import ChildProcess
from headrace.local.files import GraphFiles, ModuleFiles
from headrace.local.guardian import Guardian
from headrace.local.manifests.secrets import Secret, write_secrets
from headrace.spec.module import ModuleConfig


@contextmanager
def scratch_secrets(secrets: Mapping[str, Secret]) -> Iterator[tuple[ModuleFiles, Guardian]]:
    folder = Path(tempfile.mkdtemp(prefix="headrace-"))
    files, guardian = GraphFiles(folder).module("module"), Guardian(folder)
    try:
        write_secrets(files.secrets, secrets)
        yield files, guardian
    finally:
        guardian.finish()


@contextmanager
def scratch_module(config: ModuleConfig, secrets: Mapping[str, Secret]) -> Iterator[ChildProcess]:
    """It is suspended, so it only answers, and changes nothing."""
    with scratch_secrets(secrets) as (files, guardian), tempfile.TemporaryFile() as log:
        child = ChildProcess(files, config.model_copy(update={"suspended": True}), guardian.process_group, log)
        try:
            yield child
        finally:
            if child.exit_status():
                log.seek(0)
                sys.stderr.write(log.read().decode(errors="replace"))
            child.wait()
