"""The CRDs, from the models.

They carry no defaults: the API server would write those into lists, which Argo CD then reports as drift. The models
supply them, and the descriptions state them.
"""

import json
from typing import Any

from pydantic import BaseModel

from headrace.spec.base import Spec
from headrace.spec.graph import GraphSpec
from headrace.spec.handler import HandlerSpec
from headrace.spec.patterns import GRAPH_NAME
from headrace.spec.resources import GROUP, VERSION, ErrorHandler, ReplicationGraph
from headrace.spec.rules import VALIDATIONS, FieldsRule, Immutable
from headrace.spec.status import GraphStatus, HandlerStatus
from headrace_operator.kinds import GRAPH, HANDLER, ApiKind, Body

_DROPPED = ("title", "default", "description", "$defs")


def graph_crd() -> Body:
    columns = [
        _column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
        _column("InSync", '.status.conditions[?(@.type=="InSync")].status'),
        _column("State", ".status.state"),
        _column("Lag", ".status.lagSeconds", "integer"),
        _column("Skipped", ".status.skipped", "integer"),
        _column("Message", ".status.message"),
    ]
    schema = _root(ReplicationGraph, GraphSpec, GraphStatus)
    longest = GRAPH_NAME.max_length
    schema[VALIDATIONS] = [
        {
            "rule": f"size(self.metadata.name) <= {longest}",
            "message": f"metadata.name labels the graph's pods; shorten it to {longest} characters",
        }
    ]
    return _crd(GRAPH, "rg", schema, columns)


def handler_crd() -> Body:
    columns = [_column(name, f".spec.{name.lower()}") for name in ("Graph", "Edge", "Type", "Subtype", "Action")]
    columns += [
        _column("Accepted", '.status.conditions[?(@.type=="Accepted")].status'),
        _column("Fired", ".status.fired", "integer"),
        _column("Message", '.status.conditions[?(@.type=="Accepted")].message') | {"priority": 1},
    ]
    schema = _root(ErrorHandler, HandlerSpec, HandlerStatus)
    return _crd(HANDLER, "eh", schema, columns, selectableFields=[{"jsonPath": ".spec.graph"}])


def _crd(kind: ApiKind, short_name: str, schema: Body, columns: list[Body], **more: Any) -> Body:
    names = {"kind": kind.name, "listKind": f"{kind.name}List", "plural": kind.plural, "singular": kind.name.lower()}
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [*columns, _column("Age", ".metadata.creationTimestamp", "date")],
        **more,
        "schema": {"openAPIV3Schema": schema},
    }
    # Removing a CRD would delete every graph.
    kept = {"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Prune=false,Delete=false"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}", "annotations": kept},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": names | {"shortNames": [short_name], "categories": ["headrace"]},
            "versions": [version],
        },
    }


def _column(name: str, path: str, type_: str = "string") -> Body:
    return {"name": name, "type": type_, "jsonPath": path}


def _root(resource: type[BaseModel], spec: type[BaseModel], status: type[BaseModel]) -> Body:
    return {
        "type": "object",
        "description": resource.__doc__,
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string", "description": f"{GROUP}/{VERSION}."},
            "kind": {"type": "string", "description": f"{resource.__name__}."},
            "metadata": {"type": "object"},
            "spec": {"description": resource.model_fields["spec"].description, **_schema(spec)},
            # An object with no status would count as ready for Flux.
            "status": {"description": "Written by the operator.", "default": {"observedGeneration": -1}}
            | _schema(status),
        },
    }


def _schema(model: type[BaseModel]) -> Body:
    schema = model.model_json_schema()
    return _structural(schema, schema.get("$defs", {}))


def _structural(node: Body, definitions: Body) -> Body:
    """Kubernetes takes no references, no null type and no closed objects."""
    if "anyOf" in node:
        (only,) = (option for option in node["anyOf"] if option != {"type": "null"})
        return _structural(only | _without(node, "anyOf"), definitions)
    if "$ref" in node:
        return _structural(_without(node, "$ref") | definitions[node["$ref"].rpartition("/")[2]], definitions)
    schema = _without(node, *_DROPPED, "additionalProperties")
    if "items" in node:
        schema["items"] = _structural(node["items"], definitions)
    if isinstance(values := node.get("additionalProperties"), dict):
        schema["additionalProperties"] = _structural(values, definitions)
    elif values:
        schema["x-kubernetes-preserve-unknown-fields"] = True
    if "properties" in node:
        schema["properties"] = {
            name: {"description": _described(field), **_structural(field, definitions)}
            for name, field in node["properties"].items()
        }
        if rules := _rules(node.get("title", "")):
            schema[VALIDATIONS] = rules
    return schema


def _described(field: Body) -> str:
    text, default = " ".join(field["description"].split()), field.get("default")
    if default in (None, "", 0, -1):
        return text
    return f"{text} Defaults to {default if isinstance(default, str) else json.dumps(default)}."


def _rules(title: str) -> list[Body]:
    model = next((model for model in Spec.family() if model.__name__ == title), None)
    rules: tuple[FieldsRule | Immutable, ...] = (*model.rules, *model.immutable) if model else ()
    return [{"rule": rule.cel, "message": rule.message, "fieldPath": f".{rule.field}"} for rule in rules]


def _without(node: Body, *keys: str) -> Body:
    return {key: value for key, value in node.items() if key not in keys}
