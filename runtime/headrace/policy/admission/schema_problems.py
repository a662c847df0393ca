"""Reads a manifest as strictly as the API server does, and says what is wrong in the user's terms."""

import difflib
import json
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from headrace.spec.base import Spec, walk

M = TypeVar("M", bound=BaseModel)

_CURES = {
    "missing": "is required; add it",
    "string_type": "must be text; put it in quotes",
    "int_type": "must be a whole number, without quotes",
    "bool_type": "must be true or false, without quotes",
    "list_type": "must be a list; write it as [a, b]",
    "model_type": "must be a mapping of fields to values",
    "dict_type": "must be a mapping of keys to values",
    "too_short": "is empty; add an entry",
}


def read(model: type[M], body: dict[str, Any]) -> M | list[str]:
    """The model, or the problems that keep the body from being one."""
    text = json.dumps(_without_nulls(body), default=str)
    try:
        return model.model_validate_json(text, strict=True, by_name=False)
    except ValidationError as error:
        return [f"{_path(detail['loc'])}: {_cure(detail)}" for detail in error.errors()]


def broken_rules(spec: Spec) -> Iterator[str]:
    for path, model in walk(spec, "spec"):
        for rule in model.rules if isinstance(model, Spec) else ():
            if rule.holds and not rule.holds(model):
                yield f"{path}.{rule.field}: {rule.message}"


def _without_nulls(value: object) -> object:
    """The API server reads a null field as an omitted one."""
    if isinstance(value, dict):
        return {str(key): _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _path(location: tuple[int | str, ...]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).lstrip(".")


def _cure(detail: ErrorDetails) -> str:
    if detail["type"] != "extra_forbidden":
        return _CURES.get(detail["type"]) or detail["msg"].replace("Input should", "must", 1)
    unknown = str(detail["loc"][-1])
    known = {str(field.alias) for model in Spec.family() for field in model.model_fields.values()}
    if unknown in known:
        return "unknown field here; check its indentation, or remove it"
    close = difflib.get_close_matches(unknown, sorted(known), n=1, cutoff=0.75)
    return f"unknown field; did you mean {close[0]}?" if close else "unknown field; remove it"
