"""From a Stan program and its data to a checked model."""

from pathlib import Path
from typing import Any

import pymc as pm

from ppmle.errors import ModelError, warn
from ppmle.importers.draft import build
from ppmle.importers.failures import translating
from ppmle.importers.stan.checking import StanEvaluator, check_against_stan
from ppmle.importers.stan.data import read_data
from ppmle.importers.stan.running import run_program
from ppmle.importers.stan.syntax import parse_program
from ppmle.importers.stan.translation import translate


def import_stan(source: str | Path, data: Any, cmdstan: StanEvaluator) -> pm.Model:
    """Import a file, or a program's text. ``cmdstan`` raises a ``PpmleError`` if it cannot run."""
    program = parse_program(source)
    with translating("This Stan program"):
        run = run_program(program, read_data(data))
        if not run.parameters:
            raise ModelError("The program has no parameters, so there is nothing to estimate.")
        model = build(translate(program, run))
        unchecked = check_against_stan(model, program, run, cmdstan)
    if unchecked is not None:
        warn(f"The import was not checked against Stan: {unchecked}")
    return model
