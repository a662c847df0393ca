"""Turns a graph and its handlers into what each module is told."""

from collections.abc import Sequence
from typing import Any

from headrace.policy.admission.duplicates import Refusal, settle_duplicates
from headrace.policy.admission.review import handler_problems
from headrace.spec.base import fingerprint
from headrace.spec.handler import APPLIER_EDGES, CAPTURE_EDGES
from headrace.spec.module import AnyConfig, ApplierConfig, CaptureConfig, Handler
from headrace.spec.names import resolve_names
from headrace.spec.resources import ErrorHandler, ReplicationGraph, resume_annotation

CAPTURE = "capture"


def module_configs(graph: ReplicationGraph, handlers: Sequence[ErrorHandler]) -> dict[str, AnyConfig]:
    """Keyed `capture` and `applier/<target>`. Handlers of other graphs, and refused ones, are left out."""
    meta, spec = graph.metadata, graph.spec
    accepted = accepted_handlers(graph, handlers)
    resumed = (meta.uid, meta.annotations.get(resume_annotation()))
    shared: dict[str, Any] = {
        "graph": f"{meta.namespace}/{meta.name}",
        "names": resolve_names(meta.namespace, meta.name, spec),
        "queue": spec.queue,
        "resync_policy": spec.resync_policy,
    }
    configs: dict[str, AnyConfig] = {
        CAPTURE: CaptureConfig(
            **shared,
            handlers=[handler for handler in accepted if handler.spec.edge in CAPTURE_EDGES],
            suspended=bool(spec.suspend),
            resume_token=fingerprint(*resumed),
            source=spec.source.model_copy(update={"pods": None}),
            targets=sorted(target.name for target in spec.targets if target.initial_copy),
            copying=spec.copying,
            uses_conflict_topic=any(target.options.save_to_kafka for target in spec.targets),
        )
    }
    for target in spec.targets:
        configs[f"applier/{target.name}"] = ApplierConfig(
            **shared,
            handlers=[h for h in accepted if h.spec.edge in APPLIER_EDGES and h.spec.target in (None, target.name)],
            suspended=bool(spec.suspend or target.suspend),
            resume_token=fingerprint(*resumed, meta.annotations.get(resume_annotation(target.name))),
            target=target.model_copy(update={"pods": None, "suspend": None}),
            audit=spec.audit,
        )
    return configs


def handlers_of(graph: ReplicationGraph, handlers: Sequence[ErrorHandler]) -> list[ErrorHandler]:
    key = graph.metadata.namespace, graph.metadata.name
    return [h for h in handlers if (h.metadata.namespace, h.spec.graph) == key and not h.metadata.deletion_timestamp]


def refusals(handlers: Sequence[ErrorHandler]) -> dict[str, Refusal]:
    """The handlers of one namespace that are invalid or duplicates, by name."""
    invalid = {
        handler.metadata.name: Refusal("Invalid", "; ".join(problems))
        for handler in handlers
        if (problems := handler_problems(handler.spec))
    }
    return invalid | settle_duplicates(handler for handler in handlers if handler.metadata.name not in invalid)


def accepted_handlers(graph: ReplicationGraph, handlers: Sequence[ErrorHandler]) -> list[Handler]:
    own = sorted(handlers_of(graph, handlers), key=lambda handler: handler.metadata.name)
    refused = refusals(own)
    return [Handler(name=h.metadata.name, spec=h.spec) for h in own if h.metadata.name not in refused]
