"""``ppmle models``: the catalogue listed, or one model described."""

import inspect
import textwrap

import click

from ppmle.cli.model_functions import ModelFunction, catalogue, find_model_function, option_for

_WIDTH = 80  # of the listing, whatever the terminal's
_NAME_WIDTH = 22  # a longer name gets a line of its own, to leave room for the summaries


@click.command()
@click.argument("name", required=False)
def models(name: str | None) -> None:
    """List the catalogue, or describe the model NAME.

    \b
    Examples:
      ppmle models
      ppmle models gev
    """
    if name is None:
        _list_catalogue()
    else:
        _describe(find_model_function(name))


def _list_catalogue() -> None:
    functions = catalogue().values()
    sections = {
        "For one column": [function for function in functions if not function.takes_table],
        "Regressions, with --formula": [function for function in functions if function.takes_table],
    }
    formatter = click.HelpFormatter(width=_WIDTH)
    for title, members in sections.items():
        rows = [(function.name, _docstring(function).splitlines()[0]) for function in members]
        with formatter.section(title):
            formatter.write_dl(rows, col_max=_NAME_WIDTH)
    click.echo(formatter.getvalue(), nl=False)


def _describe(function: ModelFunction) -> None:
    click.echo(f"{function.name}\n")
    click.echo(textwrap.indent(_docstring(function), "  "))
    if function.arguments:
        click.echo("\nOptions:")
    for argument, required in function.arguments.items():
        remark = " (required)" if required else ""
        click.echo(f"  {option_for(argument)}{remark}")


def _docstring(function: ModelFunction) -> str:
    """Return the function's docstring without its markup."""
    docstring = inspect.getdoc(function.function) or "No description."
    return docstring.replace("``", "")
