"""``ppmle compare``: one model fitted in several frameworks, and whether they agree."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import ppmle
from ppmle.cli import rendering
from ppmle.cli.exit_codes import exit_code
from ppmle.cli.options import assignment_option, request_options
from ppmle.cli.outputs import (
    check_outputs,
    force_option,
    json_option,
    output_option,
    write_atomically,
)
from ppmle.cli.request import ModelRequest
from ppmle.errors import InputError

_DEFAULT_TIMEOUT = 600.0  # seconds; leaves room for Stan to compile
_DEFAULT_DRAWS = 1000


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
@assignment_option("--map", "mapping", "A port's name for a parameter, as in rate=beta.")
@click.option(
    "--timeout", default=_DEFAULT_TIMEOUT, metavar="SECONDS", help="For each run of an engine."
)
@click.option("--posterior", is_flag=True, help="Add the MAP, and each framework's NUTS posterior.")
@click.option("--draws", default=_DEFAULT_DRAWS, metavar="N", help="In each chain of --posterior.")
@json_option
@output_option("--html", "Write a report, with a forest plot.")
@force_option
@request_options()
def compare(
    request: ModelRequest,
    engines: str | None,
    ports: tuple[Path, ...],
    mapping: dict[str, Any],
    timeout: float,
    posterior: bool,
    draws: int,
    as_json: bool,
    html: Path | None,
    force: bool,
) -> None:
    """Fit MODEL to FILE in scipy, NumPyro, Stan and R, and say whether they agree.

    The exit code is 4 unless they do.
    """
    if mapping and not ports:
        raise InputError("--map renames the parameters of a port, so it needs --port.")
    check_outputs([html], [*request.inputs, *ports], force)
    model = request.build_model()
    engine_names = None if engines is None else engines.replace(",", " ").split()
    comparison = ppmle.compare(
        model,
        engine_names,
        {str(path): ppmle.Port(path, mapping) for path in ports},
        posterior=posterior,
        draws=draws,
        timeout=timeout,
        **request.likelihood_options(model),
    )
    if as_json:
        click.echo(rendering.as_json(_comparison_document(comparison)))
    else:
        click.echo(comparison)
    if html is not None:
        write_atomically(html, comparison.to_html)
    click.get_current_context().exit(exit_code(comparison.baseline.verdict, comparison.agrees))


def _comparison_document(comparison: ppmle.Comparison) -> dict[str, object]:
    """Return what ``--json`` prints."""
    document: dict[str, object] = {
        "agrees": comparison.agrees,
        "ppmle": _engine_document(comparison.baseline),
        "results": {name: _engine_document(result) for name, result in comparison.results.items()},
        "absent": comparison.absent,
    }
    if comparison.samplers:
        document["posterior"] = comparison.posterior_table().reset_index().to_dict("records")
        document["samplers"] = {
            name: {key: x for key, x in vars(result).items() if key != "summary"}
            for name, result in comparison.samplers.items()
        }
    return document


def _engine_document(result: Any) -> dict[str, object]:
    """Return the fields of one framework's result, with its datasets as plain arrays."""
    return {
        **vars(result),
        "estimates": {name: array.values for name, array in result.estimates.items()},
        "se": {name: array.values for name, array in result.se.items()},
    }
