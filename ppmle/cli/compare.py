"""``ppmle compare``."""

from pathlib import Path
from typing import Any

import click

import ppmle
from ppmle.cli.options import assignments, problem_options
from ppmle.cli.outcome import exit_code
from ppmle.cli.outputs import check_outputs, echo_json, force_option, output_option, write
from ppmle.cli.problem import Task
from ppmle.errors import InputError


@click.command()
@click.option(
    "--engines",
    metavar="NAMES",
    help="Some of scipy,numpyro,stan,r; '' for none. By default, those installed.",
)
@click.option(
    "--port",
    "ports",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A .stan or .R file, written by hand, to check against the model.",
)
@assignments("--map", "mapping", "A port's name for a parameter, as in rate=beta.")
@click.option("--timeout", default=600.0, metavar="SECONDS", help="For each run of an engine.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@output_option("--html", "Write a report, with a forest plot.")
@force_option
@problem_options()
def compare(
    problem: Task,
    engines: str | None,
    ports: tuple[Path, ...],
    mapping: dict[str, Any],
    timeout: float,
    as_json: bool,
    html: Path | None,
    force: bool,
) -> None:
    """Fit MODEL to FILE in scipy, NumPyro, Stan and R, and say whether they agree.

    The exit code is 4 unless they do.
    """
    if mapping and not ports:
        raise InputError("--map renames the parameters of a port, so it needs --port.")
    check_outputs([html], [*problem.inputs, *ports], force)
    model = problem.model()
    comparison = ppmle.compare(
        model,
        None if engines is None else engines.replace(",", " ").split(),
        {str(path): ppmle.Port(path, mapping) for path in ports},
        timeout=timeout,
        **problem.likelihood(model),
    )
    if as_json:
        results = {name: _plain(result) for name, result in comparison.results.items()}
        ours = _plain(comparison.baseline)
        echo_json(
            {"agrees": comparison.agrees, "ppmle": ours, "results": results}
            | {"absent": comparison.absent}
        )
    else:
        click.echo(comparison)
    if html is not None:
        write(html, comparison.to_html)
    click.get_current_context().exit(exit_code(comparison.baseline.verdict, comparison.agrees))


def _plain(result: Any) -> dict[str, Any]:
    arrays = {
        kind: {name: array.values for name, array in getattr(result, kind).items()}
        for kind in ("estimates", "se")
    }
    return vars(result) | arrays
