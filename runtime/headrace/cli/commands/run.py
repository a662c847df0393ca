"""`headrace run`."""

from pathlib import Path

import click

from headrace.cli.flags import current_flags, manifest_flags, manifest_paths, more_files
from headrace.local.errors import CommandError, InputError
from headrace.local.manifests.documents import STANDARD_INPUT
from headrace.local.runner import Runner
from headrace.logs import configure_logging


@click.command("run")
@manifest_flags
@more_files
@click.option("--status", type=click.Path(dir_okay=False, path_type=Path), help="Keep .status here, as JSON.")
def command(more: tuple[Path, ...], status: Path | None) -> None:
    """Run manifests, Secrets included, as local processes with no Kubernetes.

    Edits of the files take effect as it runs. State is kept in .headrace/ beside the first manifest, and starting again
    is a resume. Stopping leaves the slot on the source, where it holds WAL until the next run or `headrace delete`.
    """
    paths = manifest_paths(more)
    if STANDARD_INPUT in paths:
        raise InputError("`run` watches its manifests and keeps state beside them; save the input to a file")
    if status and not status.absolute().parent.is_dir():
        raise InputError(f"--status: the folder {status.parent} does not exist; create it")
    if status and status.exists() and (not status.is_file() or any(p.exists() and p.samefile(status) for p in paths)):
        raise InputError(f"--status: {status} would be replaced; name a file for the status alone")
    configure_logging()
    try:
        Runner(paths, current_flags().namespace, status).run()
    except OSError as error:
        raise CommandError(f"cannot keep the run's state: {error}; mend that, and start again") from error
