"""``ppmle simulate``."""

from pathlib import Path
from typing import Any

import click

import ppmle
from ppmle.cli.fit import fit_model
from ppmle.cli.options import assignments, problem_options, seed_option, uncertainty_options
from ppmle.cli.outcome import Exit, exit_code, said, say
from ppmle.cli.outputs import Outputs, output_options
from ppmle.cli.problem import Task
from ppmle.cli.uncertainty import Uncertainty, by_name
from ppmle.errors import InferenceError


def _sizes(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[int] | None:
    words = ",".join(given).replace(",", " ").split()
    if not all(word.isdecimal() and int(word) > 0 for word in words):
        raise click.BadParameter("give whole numbers above 0, as in 10,100.")
    return [int(word) for word in words] or None


@click.command(short_help="See how the estimates behave over repeated samples.")
@assignments("--truth", "truth", "Draw at this value. Parameters not named take their estimates.")
@click.option(
    "--n",
    "sizes",
    multiple=True,
    callback=_sizes,
    metavar="SIZES",
    help="Sample sizes, as in 10,100. By default, the file's.",
)
@click.option(
    "--replicates", type=click.IntRange(1), default=1000, metavar="N", help="At each size."
)
@uncertainty_options
@click.option(
    "--checkpoint",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder from which an interrupted run resumes.",
)
@seed_option
@output_options
@problem_options()
def simulate(
    problem: Task,
    outputs: Outputs,
    truth: dict[str, Any],
    sizes: list[int] | None,
    replicates: int,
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
      ppmle simulate logistic_regression births.csv --formula "low ~ age"
    """
    uncertainty = Uncertainty.of(cov, cluster)
    outputs.check(problem.inputs)
    model = problem.model()
    groups = uncertainty.groups(problem, model)
    study = ppmle.simulate(
        model,
        _complete(truth, problem, model, seed),
        n=sizes,
        replicates=replicates,
        seed=seed,
        kinds=(uncertainty.kind,),
        groups=groups,
        checkpoint=checkpoint,
        **problem.likelihood(model),
    )
    summary = study.summary(level=level)
    document = {
        "model": problem.names[0],
        "replicates": replicates,
        "seed": seed,
        "level": level,
        "summary": summary.reset_index().to_dict("records"),
        "counts": study.counts().reset_index().to_dict("records"),
        "problems": study.problems,
        "messages": said(),
    }
    parts = [study]
    if level != 0.95:
        coverage = summary.filter(regex="^coverage_(?!.*mcse)").map("{:.3f}".format)
        parts += [f"Coverage of {100 * level:g}% intervals", coverage]
    outputs.emit(
        title=f"{problem.names[0]} simulated like {Path(problem.file).name}",
        document=document,
        parts=parts,
        result=study,
        plot=study.plot,
    )
    click.get_current_context().exit(Exit.BAD_FIT if study.problems else Exit.DONE)


def _complete(truth: dict[str, Any], problem: Task, model: Any, seed: int) -> dict[str, Any]:
    """Return the true values, with estimates from the file for those not given."""
    if all(variable.name in truth or variable.name in problem.fixed for variable in model.free_RVs):
        return truth
    fit = fit_model(problem, model, check=False, seed=seed)
    estimates = by_name(fit, fit.estimates)
    free = {variable.name for variable in model.free_RVs} - problem.fixed.keys() - truth.keys()
    taken = {name: value for name, value in estimates.items() if name in free}
    if taken and exit_code(fit.status):
        raise InferenceError(
            f"The fit to the file has status {fit.status}, so it gives no values to draw at. Give "
            f"--truth for {', '.join(taken)}."
        )
    if taken:
        say("Note", f"Drawing at the file's estimates of {', '.join(taken)}.")
    return taken | truth
