"""``ppmle simulate``: a simulation study with the design of a file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ppmle
from ppmle.cli.exit_codes import ExitCode, has_estimates
from ppmle.cli.fit import fit_model
from ppmle.cli.messages import messages_so_far, say
from ppmle.cli.options import (
    DEFAULT_LEVEL,
    assignment_option,
    request_options,
    seed_option,
    uncertainty_options,
)
from ppmle.cli.outputs import Outputs, output_options
from ppmle.cli.rendering import Section
from ppmle.cli.request import ModelRequest
from ppmle.cli.uncertainty import UncertaintyOptions, reported_arrays
from ppmle.errors import InferenceError

if TYPE_CHECKING:
    import pymc as pm

_DEFAULT_REPLICATES = 1000  # measures a coverage of 95% with a standard error of 0.7%


def _parse_sizes(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> list[int] | None:
    words = " ".join(given).replace(",", " ").split()
    if not words:
        return None
    if not all(word.isdecimal() and int(word) > 0 for word in words):
        raise click.BadParameter("give whole numbers above 0, as in 10,100.")
    return [int(word) for word in words]


@click.command(short_help="See how the estimates behave over repeated samples.")
@assignment_option(
    "--truth", "truth", "Draw at this value. Parameters not named take their estimates."
)
@click.option(
    "--n",
    "sizes",
    multiple=True,
    callback=_parse_sizes,
    metavar="SIZES",
    help="Sample sizes, as in 10,100. By default, the file's.",
)
@click.option(
    "--replicates",
    type=click.IntRange(1),
    default=_DEFAULT_REPLICATES,
    metavar="N",
    help="At each size.",
)
@click.option(
    "--estimator",
    "estimators",
    multiple=True,
    type=click.Choice(["ml", "map", "reml", "firth"]),
    help="Repeat it to compare several on the same data sets.",
)
@click.option(
    "--interval",
    type=click.Choice(["rstar"]),
    help="Measure its coverage too, besides Wald's and the profile's.",
)
@uncertainty_options
@click.option(
    "--checkpoint",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder from which an interrupted run resumes.",
)
@seed_option
@output_options
@request_options()
def simulate(
    request: ModelRequest,
    outputs: Outputs,
    truth: dict[str, Any],
    sizes: list[int] | None,
    replicates: int,
    estimators: tuple[str, ...],
    interval: str | None,
    level: float,
    cov: str | None,
    cluster: str | None,
    checkpoint: Path | None,
    seed: int,
) -> None:
    """Draw many data sets like FILE from MODEL, fit each, and report bias and coverage.

    \b
    Examples:
      ppmle simulate gamma meals.csv --n 10,100 --plot study.png
      ppmle simulate gamma meals.csv --truth alpha=2 --truth beta=0.5 --json
      ppmle simulate gamma meals.csv --n 5 --estimator ml --estimator firth
      ppmle simulate logistic_regression births.csv --formula "low ~ age"
    """
    uncertainty = UncertaintyOptions.checked(cov, cluster)
    outputs.check(request.inputs)
    model = request.build_model()
    groups = uncertainty.groups(request, model)
    study = ppmle.simulate(
        model,
        _complete_truth(truth, request, model, seed),
        estimators=list(dict.fromkeys(estimators)) or None,
        rstar=interval == "rstar",
        n=sizes,
        replicates=replicates,
        seed=seed,
        kinds=(uncertainty.kind,),
        groups=groups,
        checkpoint=checkpoint,
        **request.likelihood_options(model),
    )

    (name,) = request.names
    summary = study.summary(level=level)
    document = {
        "model": name,
        "replicates": replicates,
        "seed": seed,
        "level": level,
        "summary": summary.reset_index().to_dict("records"),
        "coverage": study.coverage(level=level, tails=True).reset_index().to_dict("records"),
        "counts": study.counts().reset_index().to_dict("records"),
        "problems": study.problems,
        "messages": messages_so_far(),
    }
    if len(set(estimators)) > 1:
        document["differences"] = study.differences(level=level).reset_index().to_dict("records")
    sections: list[Section] = [study]
    if level != DEFAULT_LEVEL:  # a study prints its coverage at the default level only
        coverage = summary.filter(regex="^coverage_(?!.*mcse)").map("{:.3f}".format)
        sections += [f"Coverage of {100 * level:g}% intervals", coverage]
    outputs.emit(
        title=f"{name} simulated like {Path(request.file).name}",
        document=document,
        sections=sections,
        result=study,
        draw=study.plot,
    )
    click.get_current_context().exit(ExitCode.BAD_FIT if study.problems else ExitCode.DONE)


def _complete_truth(
    truth: dict[str, Any], request: ModelRequest, model: pm.Model, seed: int
) -> dict[str, Any]:
    """Return the true values, with estimates from the file for those not given."""
    not_given = {variable.name for variable in model.free_RVs} - request.fixed.keys() - truth.keys()
    if not not_given:
        return truth
    fit = fit_model(request, model, check=False, seed=seed)
    estimates = reported_arrays(fit, fit.estimates)
    from_file = {name: value for name, value in estimates.items() if name in not_given}
    if not from_file:  # what was not given is latent, and is drawn anew for each replicate
        return truth
    names = ", ".join(from_file)
    if not has_estimates(fit.status):
        raise InferenceError(
            f"The fit to the file has status {fit.status}, so it gives no values to draw at. Give "
            f"--truth for {names}."
        )
    say("Note", f"Drawing at the file's estimates of {names}.")
    return from_file | truth
