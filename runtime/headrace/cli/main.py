"""The program's entry point.

A command's module is imported only when it is called, so that help is quick and a pod loads only what it runs.
"""

import importlib
from typing import Any

import click

from headrace.cli.flags import graph_flags, output_flag, spread_files
from headrace.local.errors import CommandError

SECTIONS = {
    "Look": {
        "status": "Draw the graph, with lag, rates, copy progress and errors.",
        "check": "Check settings, privileges, keys and schemas on the real servers.",
        "explain": "Show which handler takes which error, edge by edge.",
        "verify": "Compare source and targets while writes go on.",
        "schema": "Print the DDL and the grants that a target lacks.",
        "tail": "Print the change topic as JSON lines.",
    },
    "Act": {
        "conflicts": "List, show, repair or discard the recorded changes.",
        "displaced": "List or purge the rows that resyncs replaced or removed.",
        "skip": "Record and skip the change on which a module aborted.",
        "suspend": "Pause the graph, or one target.",
        "resume": "Go on after a suspend or an abort.",
        "resync": "Make tables equal to the source again.",
        "cutover": "Wait for a target, verify it and set its sequences.",
    },
    "Run": {
        "validate": "Apply the admission checks to manifests, offline.",
        "run": "Run manifests as local processes, with no Kubernetes.",
        "delete": "End a local graph for good, and drop its slot.",
        "operator": "Run the operator.",
    },
}
_HIDDEN = ("module",)


class LazyGroup(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, spread_files(args))

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in SECTIONS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (*self.list_commands(ctx), *_HIDDEN):
            return None
        command: click.Command = importlib.import_module(f"headrace.cli.commands.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(9), summary) for name, summary in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CommandError as error:
            from headrace.cli.render.text import printable

            click.echo(f"Error: {printable(str(error), keep_lines=True)}", err=True)
            ctx.exit(error.exit_status)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@graph_flags
@output_flag("svg")
@click.version_option(package_name="headrace")
def main() -> None:
    """Replicate PostgreSQL through Kafka to PostgreSQL.

    A command that takes GRAPH works on a cluster, or with -f FILE on a local run. The exit status is 0 if all is fine,
    1 for a finding, and 2 for wrong usage or input.
    """
