"""Stan's own log-density, to check an import against.

The ``stanli`` interpreter is asked first, since it compiles nothing. It is young, so where it
cannot run a program or disagrees, CmdStan has the last word if it is installed.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from textwrap import shorten

import numpy as np
import pymc as pm

from ppmle.errors import PpmleError
from ppmle.importers.checking import NO_POINTS, DensitiesDiffer, Point, compare_densities
from ppmle.importers.stan.declarations import Declaration
from ppmle.importers.stan.equations import SOLVERS
from ppmle.importers.stan.running import StanRun
from ppmle.importers.stan.syntax import StanProgram
from ppmle.importers.stan.values import RANKS

# From a program's text, its data and some points to its ``target`` at each.
StanEvaluator = Callable[[str, Mapping[str, np.ndarray], Sequence[Point]], Sequence[float]]

_LONGEST_CAUSE = 400  # characters: stanc goes on to list every signature
_SOLVER_ERROR = 1e-3  # relative: Stan solves an ODE only to the program's tolerances
_SOLVER_STEP = 0.05  # further off, a loosely solved state turns negative and Stan rejects it


class _CannotRun(Exception):
    """An evaluator refuses the program."""


def check_against_stan(
    model: pm.Model, program: StanProgram, run: StanRun, cmdstan: StanEvaluator
) -> str | None:
    """Raise if Stan gives another density. Return the reason if the two cannot be compared."""
    if find_spec("stanli") is None:
        return "that needs stanli, which `pip install 'ppmle[stan]'` brings."
    check = partial(_check, model, program, run)
    disagreement = None
    try:
        unchecked = check(_interpreted)
    except _CannotRun as error:
        unchecked = f"stanli cannot run the program. {error}"
    except DensitiesDiffer as error:
        disagreement = error
    else:
        if unchecked in (None, NO_POINTS):
            return unchecked
    with suppress(_CannotRun):  # and then what stanli said stands
        return check(partial(_compiled, cmdstan))
    if disagreement is not None:
        raise disagreement
    return unchecked


def _check(
    model: pm.Model, program: StanProgram, run: StanRun, evaluator: StanEvaluator
) -> str | None:
    text = _unconstrained(program, run)
    empty = {x.name: np.zeros(x.shape) for x in run.declared_parameters if 0 in x.shape}

    def densities(points: Sequence[Point]) -> Sequence[float]:
        return evaluator(text, run.given, [{**empty, **point} for point in points])

    has_equations = not SOLVERS.keys().isdisjoint(re.findall(r"\w+", program.text))
    if has_equations:
        return compare_densities(model, "Stan", densities, _SOLVER_ERROR, _SOLVER_STEP)
    return compare_densities(model, "Stan", densities)


def _interpreted(text: str, data: Mapping[str, np.ndarray], points: Sequence[Point]) -> list[float]:
    import stanli

    try:
        stan = stanli.Model(stan_code=text, data=data)
    except (RuntimeError, ValueError, OSError) as error:
        raise _CannotRun(shorten(str(error), _LONGEST_CAUSE)) from None

    def density(point: Point) -> float:
        try:
            return stan.log_prob_grad(stan.unconstrain(point))[0]
        except RuntimeError:
            return -np.inf

    return [density(point) for point in points]


def _compiled(
    cmdstan: StanEvaluator, text: str, data: Mapping[str, np.ndarray], points: Sequence[Point]
) -> Sequence[float]:
    try:
        return cmdstan(text, data, points)
    except PpmleError:
        raise _CannotRun from None


def _unconstrained(program: StanProgram, run: StanRun) -> str:
    """Return the program with unconstrained parameters, so that Stan adds no Jacobian.

    Its generated quantities are left out, and so is whatever it prints.
    """
    blocks = []
    for name, block in program.blocks.items():
        if name == "parameters":
            blocks.append(f"parameters {{ {' '.join(map(_plain, run.declared_parameters))} }}")
        elif name != "generated quantities":
            blocks.append(program.text[block.meta.start_pos : block.meta.end_pos])
    return re.sub(r'\bprint\s*\((?:"[^"]*"|[^";])*;', "{}", "\n".join(blocks))


def _plain(declared: Declaration) -> str:
    split = len(declared.shape) - RANKS[declared.kind]
    arrays, own = list(declared.shape[:split]), list(declared.shape[split:])
    return f"{f'array{arrays}' if arrays else ''} {declared.kind}{own or ''} {declared.name};"
