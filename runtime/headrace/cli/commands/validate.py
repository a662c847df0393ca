"""`headrace validate`."""

import sys
from pathlib import Path

import click

from headrace.cli.flags import current_flags, manifest_flags, manifest_paths, more_files, output_flag
from headrace.cli.render.output import print_data, say, wants_data
from headrace.local.errors import InputError
from headrace.local.manifests.resources import review_manifests


@click.command("validate")
@manifest_flags
@more_files
@output_flag()
def command(more: tuple[Path, ...]) -> None:
    """Apply the admission checks to manifests, offline. `-f -` reads standard input.

    Exits with 1 if an object would be refused, and with 2 if a file cannot be read.
    """
    as_data, paths = wants_data(), manifest_paths(more)
    found = review_manifests(paths, current_flags().namespace)
    valid = [
        f"{r.kind} {r.metadata.namespace}/{r.metadata.name}" for kind in (found.graphs, found.handlers) for r in kind
    ]
    if not (valid or found.problems):
        raise InputError(f"there is no ReplicationGraph or ErrorHandler in {', '.join(map(str, paths))}")
    if as_data:
        print_data({"valid": valid, "problems": found.problems, "warnings": found.warnings})
    else:
        for name in valid:
            say(f"ok       {name}", "green")
        for warning in found.warnings:
            say(f"warning  {warning}", "yellow")
        for problem in found.problems:
            say(f"error    {problem}", "red")
    sys.exit(1 if found.problems else 0)
