"""What lives for one command, and is removed however that ends."""

import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from headrace.local.child import Child
from headrace.local.files import GraphFiles
from headrace.local.guardian import Guardian
from headrace.local.secrets import Secret, write_secrets
from headrace.spec.module import ModuleConfig


@contextmanager
def scratch_secrets(secrets: Mapping[str, Secret]) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="headrace-"))
    guardian = Guardian(folder)
    try:
        write_secrets(folder, secrets)
        yield folder
    finally:
        guardian.finish()


@contextmanager
def scratch_module(config: ModuleConfig, secrets: Mapping[str, Secret]) -> Iterator[Child]:
    """It is suspended, so it only answers, and changes nothing."""
    folder = Path(tempfile.mkdtemp(prefix="headrace-"))
    guardian = Guardian(folder)
    try:
        files = GraphFiles(folder).module("module")
        write_secrets(files.secrets, secrets)
        with tempfile.TemporaryFile() as log:
            child = Child(files, config.model_copy(update={"suspended": True}), guardian.process_group, log)
            try:
                yield child
            finally:
                if child.exit_status():
                    log.seek(0)
                    sys.stderr.write(log.read().decode(errors="replace"))
                child.wait()
    finally:
        guardian.finish()
