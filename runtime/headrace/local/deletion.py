"""Ends a local graph for good, by the rules that the operator follows in a cluster."""

from headrace.capture.cleanup import clean_up
from headrace.capture.connector import SourceConnector
from headrace.capture.slot.slots import read_slot
from headrace.local.errors import CommandError
from headrace.local.files import GraphFiles
from headrace.local.manifests.resources import Manifests
from headrace.local.scratch import scratch_secrets
from headrace.policy.configs import CAPTURE, module_configs
from headrace.policy.errors.exceptions import HeadraceError
from headrace.spec.module import CaptureConfig
from headrace.spec.report import ModuleState
from headrace.spec.resources import ReplicationGraph
from headrace.threads import poll

# The walsender of a run that has just ended takes a moment to notice.
_READER_SECONDS = 5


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
    with scratch_secrets(manifests.secrets_for(graph, config)) as (files, _):
        try:
            _refuse_if_read(SourceConnector(config, files.secrets))
            clean_up(config, files.secrets)
        except HeadraceError as error:
            raise CommandError(
                f"{error} Slot {config.names.slot} may still hold WAL. The state is kept, so run this again."
            ) from error


def _refuse_if_read(source: SourceConnector) -> None:
    """No run is using this state, so a reader is the same graph elsewhere, as after a move to a cluster."""
    name = source.config.names.slot
    with source.server.connect() as database:
        if not poll(lambda: not ((slot := read_slot(database, name)) and slot.holder), _READER_SECONDS, interval=0.1):
            raise CommandError(
                f"slot {name} is being read from elsewhere, so nothing was changed; stop that reader, "
                "or set deletionPolicy: Retain to remove only the local state"
            )
