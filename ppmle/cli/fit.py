"""``ppmle fit``: one model fitted to a file, or several ranked."""

from __future__ import annotations

import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ppmle
from ppmle.cli import ranking
from ppmle.cli.exit_codes import ExitCode, exit_code
from ppmle.cli.messages import messages_so_far, say
from ppmle.cli.options import assignment_option, request_options, seed_option, uncertainty_options
from ppmle.cli.outputs import Outputs, output_options
from ppmle.cli.rendering import Section
from ppmle.cli.request import ModelRequest
from ppmle.cli.uncertainty import UncertaintyOptions, reported_arrays
from ppmle.errors import InferenceError, InputError

if TYPE_CHECKING:
    import pymc as pm

_MIN_REPLICATES = 19  # the fewest with which a simulated p-value, 1 / (N + 1), reaches 0.05


@click.command(short_help="Fit a model to a file, or rank several.")
@click.option(
    "--interval",
    type=click.Choice(["profile", "wald", "bootstrap", "rstar"]),
    help="Add confidence intervals.",
)
@click.option(
    "--estimator",
    type=click.Choice(["ml", "reml", "firth"]),
    default="ml",
    help="Maximum likelihood, REML, or Firth's bias reduction.",
)
@uncertainty_options
@assignment_option("--start", "start", "Start a parameter at a value.")
@click.option("--priors", is_flag=True, help="Keep the model's priors, and find the MAP.")
@click.option("--no-check", is_flag=True, help="Skip the cross-check with scipy.")
@click.option(
    "--replicates",
    type=click.IntRange(_MIN_REPLICATES),
    metavar="N",
    help="For the bootstrap and for goodness of fit.",
)
@seed_option
@output_options
@request_options(several=True)
def fit(
    request: ModelRequest,
    outputs: Outputs,
    interval: str | None,
    estimator: str,
    level: float,
    cov: str | None,
    cluster: str | None,
    start: dict[str, Any],
    priors: bool,
    no_check: bool,
    replicates: int | None,
    seed: int,
) -> None:
    """Fit MODEL to FILE by maximum likelihood.

    MODEL is a name from `ppmle models`; or file.py:function, which is given the table and returns
    a PyMC model; or a Stan program, with JSON data. Several are ranked by AIC, with goodness of
    fit, and the best is shown in full.

    \b
    Examples:
      ppmle fit pareto incomes.csv --interval profile --plot fit.png
      ppmle fit gamma weibull lognormal meals.xlsx --column serving
      ppmle fit weibull lung.csv --column time --event died --json
      ppmle fit poisson_regression visits.csv --formula "n ~ age" --cluster id
      ppmle fit growth.py:model plants.csv --html report.html
      ppmle fit survival.stan trial.json
    """
    uncertainty = UncertaintyOptions.checked(cov, cluster, interval, level, replicates)
    is_ranking = len(request.names) > 1
    if priors and (is_ranking or uncertainty.kind != "hessian"):
        raise InputError("A ranking and --cov need maximum-likelihood fits, so not --priors.")
    if is_ranking and estimator != "ml":
        raise InputError(
            f"A ranking needs maximum-likelihood fits, so not --estimator {estimator}."
        )
    outputs.check(request.inputs)

    models = request.build_models()
    groups = {name: uncertainty.groups(request, model) for name, model in models.items()}
    options = {
        "estimator": estimator,
        "priors": priors,
        "start": start or None,
        "check": not no_check,
        "seed": seed,
    }
    fits = {name: fit_model(request, model, **options) for name, model in models.items()}

    if is_ranking:
        table = ranking.rank(fits, replicates)
        fits = {name: fits[name] for name in table.index}
    best_name, best = next(iter(fits.items()))
    document = {"model": best_name, "estimator": estimator, **_fit_document(best)}
    sections: list[Section] = []
    if is_ranking:
        document["ranking"] = table.rename_axis("model").reset_index().to_dict("records")
        sections += ["Ranking by AIC", ranking.for_display(table), f"The best: {best_name}"]
    sections.append(best)

    checks = [each.reference for each in fits.values() if each.reference is not None]
    code = exit_code(best.status, agrees=all(check.agrees for check in checks))
    if any(finding.reason == "contradicted" for finding in best.problems):
        code = ExitCode.DISAGREES
    try:
        further_keys, further_sections = uncertainty.describe(best, groups[best_name])
    except InferenceError as error:  # the fit itself is still worth seeing
        say("Error", error)
        code = ExitCode.BAD_FIT
    else:
        document |= further_keys
        sections += further_sections
    document["messages"] = messages_so_far()

    outputs.emit(
        title=f"{', '.join(request.names)} fitted to {Path(request.file).name}",
        document=document,
        sections=sections,
        result=best,
        draw=partial(ranking.plot, fits) if is_ranking else best.plot,
    )
    click.get_current_context().exit(code)


def fit_model(request: ModelRequest, model: pm.Model, **options: Any) -> ppmle.Fit:
    """Fit without the warning about the status, which the commands report in their own output."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Status ", ppmle.PpmleWarning)
        return ppmle.fit(model, **request.likelihood_options(model), **options)


def _fit_document(result: ppmle.Fit) -> dict[str, object]:
    """Return the keys that ``--json`` prints for every fit."""
    estimates = reported_arrays(result, result.estimates)
    labels = {}
    for name in estimates:
        array = result.estimates[name]
        if array.ndim > 0:
            labels[name] = [array[dim].values for dim in array.dims]
    return {
        "status": str(result.status),
        "estimates": estimates,
        "se": reported_arrays(result, result.se()),
        "cov": "hessian",
        "labels": labels,
        "loglik": result.loglik,
        "nobs": result.nobs,
        "df": result.df,
        "aic": _if_defined(result, "aic"),
        "bic": _if_defined(result, "bic"),
        "logpost": _if_defined(result, "logpost"),
        "cross_check": _cross_check_document(result),
        "problems": [str(problem) for problem in result.problems],
    }


def _if_defined(result: ppmle.Fit, attribute: str) -> float | None:
    """Return a figure that only some estimators have, or None for the others."""
    try:
        return getattr(result, attribute)
    except InferenceError:
        return None


def _cross_check_document(result: ppmle.Fit) -> dict[str, object] | None:
    check = result.reference
    if check is None:
        return None
    return {"agrees": check.agrees, "independent": check.independent, "message": check.message}
