"""``ppmle fit``."""

import click

import ppmle
from ppmle.cli.options import problem_options
from ppmle.cli.outcome import exit_code
from ppmle.cli.problem import Problem


@click.command()
@problem_options()
def fit(problem: Problem) -> None:
    """Fit MODEL to FILE by maximum likelihood."""
    model = problem.model()
    result = ppmle.fit(model, **problem.likelihood(model))
    click.echo(result)
    click.get_current_context().exit(exit_code(result.status))
