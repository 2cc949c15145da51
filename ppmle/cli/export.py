"""``ppmle export``."""

from pathlib import Path

import click

import ppmle
from ppmle.cli.options import problem_options
from ppmle.cli.outcome import say
from ppmle.cli.outputs import check_outputs, force_option, output_option
from ppmle.cli.problem import Task


@click.command()
@click.option(
    "--to",
    "engine",
    required=True,
    type=click.Choice(["scipy", "numpyro", "stan", "r"], case_sensitive=False),
    help="The framework to write for.",
)
@output_option("--output", "Write the program here, and its data to the same name plus .json.")
@force_option
@problem_options()
def export(problem: Task, engine: str, output: Path | None, force: bool) -> None:
    """Print MODEL, as fitted to FILE, as a program in another framework."""
    data = None if output is None else Path(f"{output}.json")
    check_outputs([output, data], problem.inputs, force)
    model = problem.model()
    source = ppmle.export(model, engine, output, **problem.likelihood(model))
    if output is None:
        click.echo(source, nl=False)
        say("Note", "To write the data file that this program reads, give --output.")
    else:
        say("Note", f"Wrote {output} and {data}.")
