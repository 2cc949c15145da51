"""The Stan engine: its distributions, types and optimiser, through CmdStanPy."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ppmle.description import expressions as ex
from ppmle.description.records import Description
from ppmle.engines.coordinates import Coordinate, coordinates
from ppmle.engines.engine import Engine, ExportedProgram, Point, SearchRegion, work
from ppmle.engines.naming import quoted
from ppmle.engines.printing import Code, wrapped
from ppmle.engines.processes import EngineError, python_worker
from ppmle.engines.scripts.scipy_fit import standard_errors
from ppmle.engines.stan_printing import StanPrinter

_TYPES = {kind: kind for kind in ("ordered", "positive_ordered", "simplex")}
_TYPES |= {"cholesky": "cholesky_factor_cov", "correlation": "cholesky_factor_corr"}
_HEADER = """Maximum likelihood with Stan, translated from PyMC by ppmle.
The data file holds starting values too, so in CmdStanPy:
  model.optimize(data={file}, inits={file})
With "target +=" in place of "~", the constants are kept, and lp__ is the log-likelihood."""


def _block(title: str, lines: Sequence[str]) -> str:
    indented = [wrapped(x.lstrip(), " " * (2 + len(x) - len(x.lstrip()))) for x in lines]
    return "\n".join([f"{title} {{", *indented, "}"]) if lines else ""


def _parameter(printer: StanPrinter, part: Coordinate) -> str:
    name, shape = printer.code(part.free).text, part.free.shape
    if part.kind != "interval":
        return f"{_TYPES[part.kind]}[{printer.size(shape[0])}] {name};"
    limits = []
    for side, bound in (("lower", part.lower), ("upper", part.upper)):
        if bound is None:
            continue
        # A declaration cannot hold statements, so all but the simplest bounds become data.
        if bound.shape or any(arg.args for arg in bound.args):
            values = np.broadcast_to(bound.value, shape).astype(float)
            bound = ex.data(values, f"{part.free.name} {side}")
        limits.append(f"{side}={printer.code(bound).text}")
    bounds = f"<{', '.join(limits)}>" if limits else ""
    return f"{printer.declaration(shape, bounds=bounds)} {name};"


class Stan(Engine):
    name, suffix = "stan", ".stan"

    def missing(self) -> str:
        if not find_spec("cmdstanpy"):
            return 'pip install "ppmle[stan]", then run install_cmdstan'
        import cmdstanpy

        try:
            cmdstanpy.cmdstan_path()
        except ValueError:
            return "run install_cmdstan, or set CMDSTAN to the folder of CmdStan"
        return ""

    def translate(self, description: Description, data_file: str) -> ExportedProgram:
        printer, parts = StanPrinter(description), coordinates(description, _TYPES)

        def function(name: str, arguments: list[str], result: Code) -> str:
            signature = f"real {name}({', '.join(f'real {x}' for x in arguments)})"
            return _block(signature, [*printer.lines, f"return {result.text};"])

        functions = "\n".join(printer.definitions(function)).splitlines()
        printer.begin([])
        parameters = [_parameter(printer, part) for part in parts]
        derived = [part for part in parts if part.free is not part.symbol]
        # One body, since the model block sees what the block before it declares.
        printer.begin([*(part.declared for part in derived), *printer.terms])
        for part in derived:
            printer.assign(printer.names[part.symbol], part.declared, renaming=True)
        transformed, printer.lines = printer.lines, []
        for term in printer.terms:
            printer.increment(term)
        arrays = [f"{printer.declaration(x.shape, x.whole)} {n};" for n, x in printer.used.items()]
        header = [*_HEADER.format(file=quoted(data_file)).split("\n"), *printer.glossary()]
        blocks = [
            "\n".join(f"// {line}" for line in header),
            _block("functions", functions),
            _block("data", [*(f"int<lower=0> {n};" for n in printer.sizes.values()), *arrays]),
            _block("parameters", parameters),
            _block("transformed parameters", transformed),
            _block("model", printer.lines),
        ]
        source = "\n".join(filter(None, blocks)) + "\n"
        return ExportedProgram(source, printer.data(), parts, printer.names)

    def command(self, source: Path) -> list[str]:
        return python_worker("stan_program", str(source))

    def inputs(self, program: ExportedProgram, point: Point) -> dict[str, np.ndarray]:
        return program.free(point)

    def contents(self, program: ExportedProgram, search: SearchRegion) -> dict[str, Any]:
        return {**program.data, **program.free(search.start)}

    def errors(
        self,
        program: ExportedProgram,
        search: SearchRegion,
        fit: dict[str, Any],
        source: Path,
        timeout: float,
    ) -> dict[str, np.ndarray]:
        """Difference Stan's log-density, since its optimiser gives no standard errors."""
        box = search.box

        def objective_at(vectors: list[np.ndarray]) -> np.ndarray:
            job = {"points": [program.free(box.point(x)) for x in vectors], "fit": False}
            values, _, error = work(self.command(source), source.parent, self.dumps(job), timeout)
            if values is None:
                raise EngineError(error)
            return values

        x = box.vector(program.read(fit["estimates"]))
        with np.errstate(invalid="ignore"):
            return standard_errors(objective_at, box.point, x, search.step, box.lower, box.upper)
