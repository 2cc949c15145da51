"""``ppmle fit``."""

import warnings
from pathlib import Path
from typing import Any

import click

import ppmle
from ppmle.cli import ranking
from ppmle.cli.options import assignments, problem_options, seed_option, uncertainty_options
from ppmle.cli.outcome import Exit, exit_code, said, say
from ppmle.cli.outputs import Outputs, output_options
from ppmle.cli.problem import Task
from ppmle.cli.uncertainty import Uncertainty, by_name
from ppmle.errors import InferenceError, InputError


@click.command(short_help="Fit a model to a file, or rank several.")
@click.option(
    "--interval",
    type=click.Choice(["profile", "wald", "bootstrap"]),
    help="Add confidence intervals.",
)
@uncertainty_options
@assignments("--start", "start", "Start a parameter at a value.")
@click.option("--priors", is_flag=True, help="Keep the model's priors, and find the MAP.")
@click.option("--no-check", is_flag=True, help="Skip the cross-check with scipy.")
@click.option(
    "--replicates",
    type=click.IntRange(19),
    metavar="N",
    help="For the bootstrap and for goodness of fit.",
)
@seed_option
@output_options
@problem_options(several=True)
def fit(
    problem: Task,
    outputs: Outputs,
    interval: str | None,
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

    MODEL is a name from `ppmle models`, or file.py:function, which is given the table and returns
    a PyMC model. Several are ranked by AIC, with goodness of fit, and the best is shown in full.

    \b
    Examples:
      ppmle fit pareto incomes.csv --interval profile --plot fit.png
      ppmle fit gamma weibull lognormal meals.xlsx --column serving
      ppmle fit weibull lung.csv --column time --event died --json
      ppmle fit poisson_regression visits.csv --formula "n ~ age" --cluster id
      ppmle fit growth.py:model plants.csv --html report.html
    """
    uncertainty = Uncertainty.of(cov, cluster, interval, level, replicates)
    if priors and (len(problem.names) > 1 or uncertainty.kind != "hessian"):
        raise InputError("A ranking and --cov need maximum-likelihood fits, so not --priors.")
    outputs.check(problem.inputs)
    models = problem.models()
    groups = {name: uncertainty.groups(problem, model) for name, model in models.items()}
    options = {"priors": priors, "start": start or None, "check": not no_check, "seed": seed}
    fits = {name: fit_model(problem, model, **options) for name, model in models.items()}

    document: dict[str, Any] = {}
    parts: list[Any] = []
    if len(fits) > 1:
        table = ranking.rank(fits, replicates)
        fits = {name: fits[name] for name in table.index}
        document["ranking"] = table.rename_axis("model").reset_index().to_dict("records")
        parts += ["Ranking by AIC", ranking.shown(table), f"The best: {table.index[0]}"]
    name, best = next(iter(fits.items()))
    parts.append(best)
    checks = [each.reference for each in fits.values() if each.reference is not None]
    code = exit_code(best.status, all(check.agrees for check in checks))
    document = {"model": name, **_described(best), **document}
    try:
        added, shown = uncertainty.describe(best, groups[name])
    except InferenceError as error:  # the fit itself is still worth seeing
        say("Error", error)
        added, shown, code = {}, [], Exit.BAD_FIT
    outputs.emit(
        title=f"{', '.join(problem.names)} fitted to {Path(problem.file).name}",
        document=document | added | {"messages": said()},
        parts=parts + shown,
        result=best,
        plot=best.plot if len(fits) == 1 else lambda: ranking.plot(fits),
    )
    click.get_current_context().exit(code)


def fit_model(problem: Task, model: Any, **options: Any) -> Any:
    """Fit without the warning about the status, which the commands report in their own output."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Status ", ppmle.PpmleWarning)
        return ppmle.fit(model, **problem.likelihood(model), **options)


def _described(result: Any) -> dict[str, Any]:
    estimates, check = by_name(result, result.estimates), result.reference
    document = {
        "status": str(result.status),
        "estimates": estimates,
        "se": by_name(result, result.se()),
        "cov": "hessian",
        "labels": {
            name: [values[dim].values for dim in values.dims]
            for name, values in result.estimates[list(estimates)].items()
            if values.ndim
        },
        "loglik": result.loglik,
        "nobs": result.nobs,
        "df": result.df,
    }
    for name in ("aic", "bic", "logpost"):
        try:
            document[name] = getattr(result, name)
        except InferenceError:  # each belongs to only one of the MLE and the MAP
            document[name] = None
    fields = ("agrees", "independent", "message")
    document["cross_check"] = check and {name: getattr(check, name) for name in fields}
    document["problems"] = [str(problem) for problem in result.problems]
    return document
