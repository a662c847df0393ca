"""kubectl's flags, which may stand before or after the subcommand."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import click

Decorated = TypeVar("Decorated", bound=Callable[..., Any])


@dataclass
class Flags:
    namespace: str | None = None
    context: str | None = None
    kubeconfig: str | None = None
    output: str | None = None
    files: tuple[Path, ...] = ()


def current_flags() -> Flags:
    return click.get_current_context().ensure_object(Flags)


def _remember(context: click.Context, parameter: click.Parameter, value: Any) -> None:
    flags = context.ensure_object(Flags)
    if parameter.name == "files":
        flags.files += value
    elif value is not None:
        setattr(flags, str(parameter.name), value)


def _flag(*names: str, **settings: Any) -> Callable[[Decorated], Decorated]:
    return click.option(*names, expose_value=False, callback=_remember, **settings)


def stacked(*flags: Callable[[Any], Any]) -> Callable[[Decorated], Decorated]:
    """The last comes first in the help."""
    return lambda function: reduce(lambda inner, flag: flag(inner), flags, function)


_FILES = "Manifests, or a folder of them, in place of a cluster. May be repeated."
manifest_flags = stacked(
    _flag("-n", "--namespace", metavar="NAME", help="The graph's namespace."),
    _flag("-f", "--filename", "files", multiple=True, type=click.Path(path_type=Path), metavar="FILE", help=_FILES),
)
graph_flags = stacked(
    _flag("--kubeconfig", metavar="FILE", help="The kubeconfig file to use."),
    _flag("--context", metavar="NAME", help="The kubeconfig context to use."),
    manifest_flags,
)


def output_flag(*more: str) -> Callable[[Decorated], Decorated]:
    return _flag("-o", "--output", type=click.Choice(["json", "yaml", *more]), help="The format to print.")


yes_flag = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")
target_flag = click.option("--target", metavar="NAME", help="One target; every target if omitted.")
more_files = click.argument("more", nargs=-1, type=click.Path(path_type=Path), metavar="[FILE]...")


def manifest_paths(more: tuple[Path, ...]) -> tuple[Path, ...]:
    if not (paths := current_flags().files + more):
        raise click.UsageError("name the manifests with -f FILE")
    return paths


def spread_files(words: list[str]) -> list[str]:
    """Reads `-f a.yaml b.yaml`, which is what a shell makes of `-f *.yaml`, as two files and not as a GRAPH."""
    spelled: list[str] = []
    for word in words:
        is_path = "/" in word or word.endswith((".yaml", ".yml", ".json"))
        if is_path and not word.startswith("-") and spelled[-2:-1] in (["-f"], ["--filename"]):
            spelled.append("-f")
        spelled.append(word)
    return spelled
