"""A whole R program, and how to run it."""

import json
import re
import shutil
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ppmle.description.expressions import Untranslatable
from ppmle.description.records import Description
from ppmle.engines.coordinates import coordinates, free_values
from ppmle.engines.engine import Engine, ExportedProgram, SearchRegion
from ppmle.engines.printing.python_file import script_text
from ppmle.engines.processes import EngineError, run
from ppmle.engines.r import tmb
from ppmle.engines.r.printer import HELPERS, RPrinter
from ppmle.engines.unbounded import unbounded

_START_UP = 60  # seconds allowed for R to look for one package, on however busy a machine

# JSON has no infinity or NaN, but jsonlite reads these strings as numbers.
_NOT_FINITE = {"Infinity": '"Inf"', "-Infinity": '"-Inf"', "NaN": '"NaN"'}
# Strings are matched too, so that a key which holds one of those words is left alone.
_STRING_OR_NOT_FINITE = r'"(?:[^"\\]|\\.)*"|-?Infinity|NaN'

_MAIN = """if (sys.nframe() == 0) {{  # run as a script, not sourced
  inputs <- load_inputs({data_file})
{body}
}}
"""
_PRINT_FIT = """  objective <- {function}
  fit <- maximise(objective, parameters, bounds, inputs$data, inputs$start, inputs$axes)
  print(cbind(estimate = unlist(fit$estimates), se = unlist(fit$se)), digits = 10)
  cat("{objective}", format(fit$loglik, digits = 15), "\\n")"""
_PRINT_JOINT = """  joint <- do.call(loglik, c(inputs$point, inputs$data))
  cat("joint log-density", format(joint, digits = 15), "\\n")"""
_MARGINAL = """# The same joint density as loglik, in the terms in which TMB integrates it.
template <- r"---({source})---"

marginal <- function(inputs) marginal_likelihood(template, c({names}), inputs$flat)"""


@dataclass(frozen=True)
class _HierarchyProgram(ExportedProgram):
    """A program whose last ``latents`` coordinates are latent. It may have no ``template``."""

    latents: int
    template: tmb.Template | None


class REngine(Engine):
    """Base R's densities, ``nlminb``, ``bbmle::mle2`` where it is installed, and TMB."""

    name = "r"
    suffix = ".R"

    def missing(self) -> str:
        if shutil.which("Rscript") is None:
            return "install R with its package jsonlite, and put Rscript on the PATH"
        return "" if has_package("jsonlite") else 'run install.packages("jsonlite") in R'

    def cannot_integrate(self, description: Description) -> str:
        tmb.template(description)
        return "" if has_package("TMB") else 'it needs install.packages("TMB")'

    def translate(self, description: Description, data_file: str) -> ExportedProgram:
        printer = RPrinter(description)
        parts = coordinates(description)
        estimated = parts[: len(description.estimated)]
        functions = printer.likelihood() + printer.supports(estimated)
        words = set(re.findall(r"\w+", " ".join(functions)))
        helpers = [text for name, text in HELPERS.items() if name in words]
        functions.append(script_text("r_fit.R"))

        template = _template(description)
        printer.has_template = template is not None
        objective = description.objective_name
        if template is not None:
            names = ", ".join(f'"{printer.names[part.symbol]}"' for part in estimated)
            functions.append(script_text("r_marginal.R"))
            functions.append(_MARGINAL.format(source=template.source, names=names))
            body = _PRINT_FIT.format(function="marginal(inputs)", objective=objective)
        elif description.latent:
            body = _PRINT_JOINT
        else:
            body = _PRINT_FIT.format(function="loglik", objective=objective)
        header = "\n".join(f"# {line}" for line in [printer.heading(), *printer.remarks()])
        main = _MAIN.format(data_file=json.dumps(data_file, ensure_ascii=False), body=body)
        source = "\n\n".join([header, *helpers, *functions, main])
        common = (source, printer.data(), parts, printer.names)
        if description.latent:
            return _HierarchyProgram(*common, len(description.latent), template)
        return ExportedProgram(*common)

    def data_file_contents(self, program: ExportedProgram, search: SearchRegion) -> dict[str, Any]:
        contents = super().data_file_contents(program, search)
        if not isinstance(program, _HierarchyProgram):
            return contents
        if program.template is None:
            return contents | {"point": program.declared(search.start)}
        parts = program.coordinates
        count = len(parts) - program.latents
        theta = [search.start[part.symbol.name] for part in parts[:count]]
        latents = list(zip(parts, free_values(parts, search.start)))[count:]
        effects = [unbounded(x, *part.limits)[0] for part, x in latents]
        flat = {"theta": theta, "effects": effects, "known": [program.template.known]}
        joined = {name: np.concatenate(list(map(np.ravel, x))) for name, x in flat.items()}
        return contents | {"flat": joined}

    def command(self, source: Path) -> list[str]:
        worker = files("ppmle.engines").joinpath("workers", "r_program.R")
        return ["Rscript", str(worker), str(source)]

    def dumps(self, contents: Any) -> str:
        text = super().dumps(contents)
        return re.sub(_STRING_OR_NOT_FINITE, lambda m: _NOT_FINITE.get(m[0], m[0]), text)


def has_package(name: str) -> bool:
    """Return whether R has one of the packages that the programs use."""
    with TemporaryDirectory(prefix="ppmle-") as folder:
        try:
            run(["Rscript", "-e", f"find.package('{name}')"], Path(folder), _START_UP)
        except EngineError:
            return False
    return True


def _template(description: Description) -> tmb.Template | None:
    try:
        return tmb.template(description) if description.latent else None
    except Untranslatable:
        return None
