"""Reads manifest files into plain objects, the way that kubectl does."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from headrace.local.errors import InputError

SUFFIXES = (".yaml", ".yml", ".json")
STANDARD_INPUT = Path("-")
MAX_BYTES = 8 << 20
MAX_VALUES = 1_000_000


def manifest_files(paths: Iterable[Path]) -> list[Path]:
    """Each file once, with a folder standing for the manifests directly in it."""
    files: dict[Path, Path] = {}
    for path in paths:
        try:
            for file in sorted(filter(_is_manifest, path.iterdir())) if path.is_dir() else [path]:
                files.setdefault(file.resolve(), file)
        except (OSError, RuntimeError) as error:
            raise InputError(f"cannot read {path}: {error}") from error
    return list(files.values())


def read_documents(paths: Iterable[Path]) -> list[tuple[Path, dict[str, Any]]]:
    return [(file, body) for file in manifest_files(paths) for body in _objects(file, _parse(file))]


def _is_manifest(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()


def _read(path: Path) -> bytes:
    try:
        with open(sys.stdin.fileno() if path == STANDARD_INPUT else path, "rb", closefd=path != STANDARD_INPUT) as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB; give only the manifests, or split the file")
    return content


def _parse(path: Path) -> list[Any]:
    content = _read(path)
    try:
        if path.suffix.lower() == ".json":
            values = [json.loads(content, object_pairs_hook=_unique)]
        else:
            values = list(yaml.load_all(content, _Loader))
    except yaml.MarkedYAMLError as error:
        # PyYAML's own text quotes the line, which may hold a password.
        mark = error.problem_mark
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InputError(f"{path}{place}: not valid YAML: {error.problem}") from error
    except (yaml.reader.ReaderError, UnicodeError) as error:
        raise InputError(f"{path} is not text ({error.reason}); save it as UTF-8") from error  # type: ignore[union-attr]
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a manifest") from error
    _limit_expansion(path, values)
    return values


def _objects(path: Path, values: list[Any]) -> Iterator[dict[str, Any]]:
    for value in values:
        if value is None:
            continue
        if not isinstance(value, dict):
            raise InputError(
                f"{path} holds a {type(value).__name__} where a Kubernetes object belongs; "
                "separate objects with --- or put them in the items of a List"
            )
        if str(value.get("kind")).endswith("List") and isinstance(value.get("items"), list):
            yield from _objects(path, value["items"])
        else:
            yield value


def _limit_expansion(path: Path, values: list[Any]) -> None:
    """Aliases let a small file stand for an enormous or endless one."""
    pending, seen = list(values), 0
    while pending:
        value = pending.pop()
        inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        seen += len(inner)
        if seen > MAX_VALUES:
            raise InputError(f"{path} expands to more than {MAX_VALUES:,} values; remove its nested aliases")
        pending.extend(inner)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} is given twice; remove one")
    return dict(pairs)


class _Loader(yaml.SafeLoader):
    """Yields only what JSON can hold, as the API server would see it, and lets no key replace another in silence."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        kind = node.tag.rpartition(":")[2]
        if kind in ("timestamp", "value") and isinstance(node, yaml.ScalarNode):
            return node.value
        if kind not in ("null", "bool", "int", "float", "str", "seq", "map"):
            raise yaml.MarkedYAMLError(
                problem="a tag has no meaning here; quote the value", problem_mark=node.start_mark
            )
        return super().construct_object(node, deep)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be a plain word", problem_mark=key.start_mark)
            if key.value in seen:
                problem = f"the key {key.value!r} is given twice; remove one, or separate the objects with ---"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return node

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        # Merges repeat the pairs of their aliases, which would otherwise double with each level.
        node.value = list({key.value: (key, value) for key, value in node.value}.values())

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep) for key, value in node.value}
