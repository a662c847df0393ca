"""`headrace schema`."""

import click

from headrace.cli.flags import output_flag, target_flag
from headrace.cli.render.output import print_data, print_sql, wants_data
from headrace.cli.render.text import printable
from headrace.cli.sites.choice import graph_command, open_site
from headrace.cli.sites.site import applier


@graph_command("schema")
@target_flag
@output_flag()
def command(graph: str | None, target: str | None) -> None:
    """Print the SQL for the tables, columns, enum values and grants that a target lacks, after mapping.

    It changes nothing. Give --target when piping the output to psql.
    """
    as_data, site = wants_data(), open_site(graph)
    shapes = site.shapes()
    lacking = {
        name: [line["sql"] for line in site.call(applier(name), "schema", shapes)] for name in site.targets(target)
    }
    if as_data:
        print_data([{"target": name, "sql": sql} for name in lacking for sql in lacking[name]])
        return
    for name, statements in lacking.items():
        click.echo(f"-- Target {printable(name)}{'' if statements else ' lacks nothing'}")
        print_sql(statements)
