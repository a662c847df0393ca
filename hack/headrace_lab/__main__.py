"""The command line behind hack/lab."""

import os
import sys
from pathlib import Path

import click

from headrace_lab.command import exit_on_signals, run_command
from headrace_lab.errors import LabError
from headrace_lab.janitor import run_directory
from headrace_lab.kafka import Kafka
from headrace_lab.lab import Lab
from headrace_lab.postgres import VERSIONS, PostgreSQL, postgres_programs
from headrace_lab.programs import announce

CLIENT_PROGRAMS = ("psql", "pg*", "createdb", "createuser", "dropdb", "dropuser", "vacuumdb", "reindexdb")
VERSION = click.IntRange(VERSIONS[0], VERSIONS[-1])


@click.command(context_settings={"allow_interspersed_args": False, "show_default": True})
@click.option("--no-servers", is_flag=True, help="Start neither PostgreSQL nor Kafka.")
@click.option("--no-fsync", is_flag=True, help="Run PostgreSQL with fsync off: for tests, never for benchmarks.")
@click.option("--source-version", type=VERSION, default=VERSIONS[-1], envvar="LAB_SOURCE_VERSION", show_envvar=True)
@click.option("--target-version", type=VERSION, default=VERSIONS[-1], envvar="LAB_TARGET_VERSION", show_envvar=True)
@click.argument("command", nargs=-1, required=True)
def main(no_servers: bool, no_fsync: bool, source_version: int, target_version: int, command: tuple[str, ...]) -> None:
    """Start two PostgreSQL servers and a Kafka broker, run COMMAND, and stop them.

    COMMAND finds the servers in LAB_SOURCE, LAB_TARGET and LAB_KAFKA, their logs under LAB_DIR, and the project's
    programs and PostgreSQL's on PATH. LAB_CACHE moves the downloads; LAB_LOGS names a folder in which to keep the logs.

    The exit status is COMMAND's, or 70 if the lab itself fails.
    """
    exit_on_signals()
    os.umask(0o022)  # the unprivileged account has to read what is installed
    if no_fsync:
        os.environ["LAB_FSYNC"] = "off"
    try:
        with run_directory() as directory:
            programs = _open_path(directory)
            if not no_servers:
                _link_clients(programs, max(source_version, target_version))
                source, target = PostgreSQL(source_version, name="source"), PostgreSQL(target_version, name="target")
                lab = Lab(source, target, Kafka())
                lab.start()
                lab.publish(directory)
            sys.exit(run_command(command))
    except LabError as error:
        announce(str(error))
        sys.exit(error.exit_status)


def _open_path(directory: Path) -> Path:
    """Put a folder of links on PATH, since a conda environment's own bin would shadow many system programs."""
    programs = directory / "bin"
    programs.mkdir()
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), str(programs), os.environ["PATH"]])
    return programs


def _link_clients(programs: Path, version: int) -> None:
    for pattern in CLIENT_PROGRAMS:
        for program in postgres_programs(version).glob(pattern):
            (programs / program.name).symlink_to(program)


if __name__ == "__main__":
    main(prog_name="hack/lab")
