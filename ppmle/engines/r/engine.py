"""A whole R program, and how to run it."""

import json
import re
import shutil
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ppmle.description.records import Description
from ppmle.engines.coordinates import coordinates
from ppmle.engines.engine import Engine, ExportedProgram
from ppmle.engines.processes import EngineError, run
from ppmle.engines.r.printer import HELPERS, RPrinter

_START_UP = 60  # seconds allowed for R to load one package, on however busy a machine

# JSON has no infinity or NaN, but jsonlite reads these strings as numbers.
_NOT_FINITE = {"Infinity": '"Inf"', "-Infinity": '"-Inf"', "NaN": '"NaN"'}
# Strings are matched too, so that a key which holds one of those words is left alone.
_STRING_OR_NOT_FINITE = r'"(?:[^"\\]|\\.)*"|-?Infinity|NaN'

_MAIN = """if (sys.nframe() == 0) {{  # run as a script, not sourced
  fit <- do.call(maximise, c(loglik, parameters, bounds, load_inputs({data_file})))
  print(cbind(estimate = unlist(fit$estimates), se = unlist(fit$se)), digits = 10)
  cat("log-likelihood", format(fit$loglik, digits = 15), "\\n")
}}
"""


class REngine(Engine):
    """Base R's densities, ``nlminb``, and ``bbmle::mle2`` where it is installed."""

    name = "r"
    suffix = ".R"

    def missing(self) -> str:
        if shutil.which("Rscript") is None:
            return "install R with its package jsonlite, and put Rscript on the PATH"
        with TemporaryDirectory(prefix="ppmle-") as folder:
            try:
                run(["Rscript", "-e", "library(jsonlite)"], Path(folder), _START_UP)
            except EngineError:
                return 'run install.packages("jsonlite") in R'
        return ""

    def translate(self, description: Description, data_file: str) -> ExportedProgram:
        printer = RPrinter(description)
        parts = coordinates(description)
        functions = printer.likelihood() + printer.supports(parts)

        title = "Maximum likelihood with R, translated from PyMC by ppmle."
        header = "\n".join(f"# {line}" for line in [title, *printer.glossary()])
        words = set(re.findall(r"\w+", " ".join(functions)))
        helpers = [text for name, text in HELPERS.items() if name in words]
        optimiser = (
            files("ppmle.engines").joinpath("scripts", "r_fit.R").read_text("utf-8").rstrip()
        )
        main = _MAIN.format(data_file=json.dumps(data_file, ensure_ascii=False))
        source = "\n\n".join([header, *helpers, *functions, optimiser, main])
        return ExportedProgram(source, printer.data(), parts, printer.names)

    def command(self, source: Path) -> list[str]:
        worker = files("ppmle.engines").joinpath("workers", "r_program.R")
        return ["Rscript", str(worker), str(source)]

    def dumps(self, contents: Any) -> str:
        text = super().dumps(contents)
        return re.sub(_STRING_OR_NOT_FINITE, lambda m: _NOT_FINITE.get(m[0], m[0]), text)
