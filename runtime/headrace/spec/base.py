"""The conventions that every model shares."""

import hashlib
from collections.abc import Iterator
from typing import ClassVar

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel
from pydantic_core import to_json

from headrace.spec.rules import FieldsRule, Immutable


class Model(BaseModel):
    """Spelled in camelCase on the wire, with attribute docstrings as the field descriptions."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        defer_build=True,
    )


class Spec(Model):
    """Written by a user, so a misspelled field is an error."""

    model_config = ConfigDict(extra="forbid")

    rules: ClassVar[tuple[FieldsRule, ...]] = ()
    immutable: ClassVar[tuple[Immutable, ...]] = ()

    @classmethod
    def family(cls) -> Iterator[type["Spec"]]:
        """This model, and all that derive from it."""
        yield cls
        for subclass in cls.__subclasses__():
            yield from subclass.family()


def walk(value: object, path: str = "") -> Iterator[tuple[str, BaseModel]]:
    """Every model in the value, with its path as the user spells it."""
    if isinstance(value, BaseModel):
        yield path, value
        for name, field in type(value).model_fields.items():
            yield from walk(getattr(value, name), f"{path}.{field.alias}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from walk(item, f"{path}[{index}]")


def fingerprint(*parts: object) -> str:
    """A short digest of models and plain values.

    Unset fields are left out, so that a release which adds an optional field changes no stored fingerprint.
    """
    plain = [_without_defaults(part) for part in parts]
    return hashlib.sha256(to_json(plain)).hexdigest()[:16]


def _without_defaults(part: object) -> object:
    if isinstance(part, BaseModel):
        return part.model_dump(mode="json", exclude_defaults=True)
    if isinstance(part, list | tuple):
        return [_without_defaults(item) for item in part]
    return part
