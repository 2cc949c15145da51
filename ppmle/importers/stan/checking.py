"""Stan's own log-density, from the ``stanli`` interpreter, to check an import against."""

import re
from importlib.util import find_spec
from textwrap import shorten

import numpy as np
import pymc as pm

from ppmle.importers.checking import Point, compare_densities
from ppmle.importers.stan.declarations import Declaration
from ppmle.importers.stan.equations import SOLVERS
from ppmle.importers.stan.running import StanRun
from ppmle.importers.stan.syntax import StanProgram
from ppmle.importers.stan.values import RANKS

_LONGEST_CAUSE = 400  # characters: stanc goes on to list every signature
_SOLVER_ERROR = 1e-3  # relative: Stan solves an ODE only to the program's tolerances
_SOLVER_STEP = 0.05  # further off, a loosely solved state turns negative and Stan rejects it


def check_against_stan(model: pm.Model, program: StanProgram, run: StanRun) -> str | None:
    """Raise if Stan gives another density. Return the reason if the two cannot be compared."""
    if find_spec("stanli") is None:
        return "that needs stanli, which `pip install 'ppmle[stan]'` brings."
    import stanli

    try:
        stan = stanli.Model(stan_code=_unconstrained(program, run), data=run.given)
    except (RuntimeError, ValueError, OSError) as error:
        return f"stanli cannot run the program. {shorten(str(error), _LONGEST_CAUSE)}"

    empty = {x.name: np.zeros(x.shape) for x in run.declared_parameters if 0 in x.shape}

    def density(point: Point) -> float:
        try:
            return stan.log_prob_grad(stan.unconstrain({**empty, **point}))[0]
        except RuntimeError:
            return -np.inf

    has_equations = not SOLVERS.keys().isdisjoint(re.findall(r"\w+", program.text))
    if has_equations:
        return compare_densities(model, "Stan", density, _SOLVER_ERROR, _SOLVER_STEP)
    return compare_densities(model, "Stan", density)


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
