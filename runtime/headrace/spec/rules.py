"""Checks that one object can answer, stated once for the API server (as CEL) and for `headrace validate`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, PydanticCustomError, core_schema

VALIDATIONS = "x-kubernetes-validations"


@dataclass(frozen=True)
class FieldsRule:
    """A condition on several fields of a model, reported at the field that the user should change."""

    field: str
    message: str
    cel: str
    holds: Callable[[Any], bool] | None = None
    """The same condition in Python. Absent where a fuller check in admission covers it."""


@dataclass(frozen=True)
class Immutable:
    """A field, given as a dotted path below its model, that keeps the value it had when the object was created."""

    field: str
    message: str
    default: str = ""

    @property
    def cel(self) -> str:
        # With optional fields and orValue, the API server would not know the strings' lengths, and refuse the cost.
        paths = list(accumulate(self.field.split("."), lambda parent, step: f"{parent}.{step}"))
        value = f"({' && '.join(f'has(self.{path})' for path in paths)} ? self.{self.field} : '{self.default}')"
        return f"{value} == {value.replace('self.', 'oldSelf.')}"

    def value(self, body: Any) -> object:
        for step in self.field.split("."):
            body = body.get(step) if isinstance(body, dict) else None
        return self.default if body is None else body


@dataclass(frozen=True)
class TextPattern:
    """Annotates a string that must match a pattern, so that a mismatch is answered with the cure."""

    pattern: str
    max_length: int
    cure: str
    as_cel: bool = True
    """False inside long lists, where a CEL rule would exceed the API server's cost limit."""

    def check(self, text: str) -> str:
        if len(text) > self.max_length or not re.fullmatch(self.pattern, text):
            raise PydanticCustomError("shape", f"{self.cure} (at most {self.max_length} characters)")
        return text

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self.check, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        anchored = f"^(?:{self.pattern})$"
        rule = {"rule": f"self.matches(r'{anchored}')", "message": self.cure}
        check = {VALIDATIONS: [rule]} if self.as_cel else {"pattern": anchored}
        return {**handler(schema), "maxLength": self.max_length, **check}
