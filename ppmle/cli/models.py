"""``ppmle models``."""

import inspect
import textwrap

import click

from ppmle.cli.definitions import Definition, catalogue, find_definition
from ppmle.cli.problem import flag


@click.command()
@click.argument("name", required=False)
def models(name: str | None) -> None:
    """List the catalogue, or describe the model NAME.

    \b
    Examples:
      ppmle models
      ppmle models gev
    """
    if name is not None:
        definition = find_definition(name)
        click.echo(f"{definition.name}\n\n{textwrap.indent(_description(definition), '  ')}")
        if definition.arguments:
            click.echo("\nOptions:")
        for argument, required in definition.arguments.items():
            click.echo(f"  {flag(argument)}{' (required)' * required}")
        return
    formatter = click.HelpFormatter(width=80)
    for title, regressions in (("For one column", False), ("Regressions, with --formula", True)):
        chosen = [d for d in catalogue().values() if d.takes_table == regressions]
        with formatter.section(title):
            rows = [(d.name, _description(d).splitlines()[0]) for d in chosen]
            formatter.write_dl(rows, col_max=22)
    click.echo(formatter.getvalue(), nl=False)


def _description(definition: Definition) -> str:
    return (inspect.getdoc(definition.function) or "No description.").replace("``", "")
