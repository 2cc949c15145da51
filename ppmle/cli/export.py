"""``ppmle export``: a model written out as a program for another framework."""

from pathlib import Path

import click

import ppmle
from ppmle.cli.messages import say
from ppmle.cli.options import request_options
from ppmle.cli.outputs import check_outputs, force_option, output_option
from ppmle.cli.request import ModelRequest


@click.command()
@click.option(
    "--to",
    "engine",
    required=True,
    type=click.Choice(["scipy", "numpyro", "stan", "r"], case_sensitive=False),
    help="The framework to write for.",
)
@click.option(
    "--priors", "bayesian", is_flag=True, help="Write the Bayesian model, priors included."
)
@output_option("--output", "Write the program here, and its data to the same name plus .json.")
@force_option
@request_options()
def export(
    request: ModelRequest, engine: str, bayesian: bool, output: Path | None, force: bool
) -> None:
    """Print MODEL, as fitted to FILE, as a program in another framework."""
    data_file = None if output is None else Path(f"{output}.json")
    check_outputs([output, data_file], request.inputs, force)
    model = request.build_model()
    source = ppmle.export(
        model, engine, output, priors=bayesian, **request.likelihood_options(model)
    )
    if output is None:
        click.echo(source, nl=False)
        say("Note", "To write the data file that this program reads, give --output.")
    else:
        say("Note", f"Wrote {output} and {data_file}.")
