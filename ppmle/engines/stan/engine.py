"""A whole Stan program, and how to run it."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ppmle.core.likelihood import Array, Point
from ppmle.description.expressions import Expr
from ppmle.description.records import Description
from ppmle.engines.coordinates import Box, Coordinate, coordinates
from ppmle.engines.engine import Engine, ExportedProgram, SearchRegion, run_worker
from ppmle.engines.printing.code import Code, listed, wrapped
from ppmle.engines.printing.names import quoted
from ppmle.engines.processes import EngineError, python_worker
from ppmle.engines.scripts import scipy_fit
from ppmle.engines.stan.loops import StanLoopPrinter
from ppmle.engines.stan.scaling import Scaling, origin_and_axes
from ppmle.engines.stan.statements import CONSTRAINED_TYPES
from ppmle.engines.stan.vocabulary import CUMULATIVE_PRODUCT
from ppmle.engines.unbounded import unbounded

_HOW_TO_FIT = """The data file holds starting values too, so in CmdStanPy:
  model.optimize(data={file}, inits={file})
With "target +=" in place of "~", the constants are kept, and lp__ is the log-likelihood."""
_HOW_TO_SAMPLE = """The data file holds starting values too, so in CmdStanPy:
  model.sample(data={file}, inits={file})"""
_HOW_TO_EVALUATE = """The data file holds a value for every unknown too, so in CmdStanPy:
  model.log_prob({file}, data={file}, jacobian=False)"""


class StanEngine(Engine):
    """Stan's distributions, constrained types and optimisers, through CmdStanPy."""

    name = "stan"
    suffix = ".stan"
    samples = True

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
        printer = StanLoopPrinter(description)
        parts = coordinates(description, native=CONSTRAINED_TYPES)
        source = _source(printer, _blocks(printer, parts, None), data_file)
        return ExportedProgram(source, printer.data(), parts, printer.names)

    def for_fitting(self) -> Engine:
        return _ScaledStanEngine()

    def command(self, source: Path) -> list[str]:
        return python_worker("stan_program", str(source))

    def arguments(self, program: ExportedProgram, point: Point) -> dict[str, Array]:
        return program.free(point)

    def data_file_contents(self, program: ExportedProgram, search: SearchRegion) -> dict[str, Any]:
        return {**program.data, **self.arguments(program, search.start)}


@dataclass(frozen=True)
class _ScaledProgram(ExportedProgram):
    """A program whose one parameter is that of a ``Scaling``."""

    scaling: Scaling
    box: Box


class _ScaledStanEngine(StanEngine):
    """The same model block, in coordinates whose units suit Stan's optimisers."""

    def translate(self, description: Description, data_file: str) -> ExportedProgram:
        printer = StanLoopPrinter(description)
        box = Box(description)
        scaling = Scaling(box.parts)
        source = _source(printer, _blocks(printer, box.parts, scaling), data_file)
        return _ScaledProgram(source, printer.data(), box.parts, printer.names, scaling, box)

    def arguments(self, program: ExportedProgram, point: Point) -> dict[str, Array]:
        assert isinstance(program, _ScaledProgram)
        box = program.box
        z, _ = unbounded(box.vector(point), box.lower, box.upper)
        return {program.names[program.scaling.z]: z}

    def search_settings(self, program: ExportedProgram, search: SearchRegion) -> dict[str, Any]:
        assert isinstance(program, _ScaledProgram)
        scaling = program.scaling
        origin, axes = origin_and_axes(search)
        values = {scaling.origin: origin, scaling.axes: axes, scaling.z: np.zeros(len(origin))}
        return {program.names[x]: value for x, value in values.items()}

    def standard_errors(
        self,
        program: ExportedProgram,
        search: SearchRegion,
        fit: dict[str, Any],
        source: Path,
        timeout: float,
    ) -> dict[str, Array]:
        """Difference Stan's log-density, since its optimiser gives no standard errors."""
        box = search.box

        def objective_at(vectors: list[Array]) -> Array:
            points = [self.arguments(program, box.point(vector)) for vector in vectors]
            job = self.dumps({"points": points, "fit": False})
            answer = run_worker(self.command(source), source.parent, job, timeout)
            if answer.densities is None:
                raise EngineError(answer.error)
            return answer.densities

        maximum = box.vector(program.read(fit["estimates"]))
        with np.errstate(invalid="ignore"):
            return scipy_fit.standard_errors(
                objective_at, box.point, maximum, search.axes, box.lower, box.upper
            )


def _source(printer: StanLoopPrinter, blocks: dict[str, list[str]], data_file: str) -> str:
    if printer.description.has_priors:
        usage = _HOW_TO_SAMPLE
    else:
        usage = _HOW_TO_EVALUATE if printer.description.latent else _HOW_TO_FIT
    header = [printer.heading(), *usage.format(file=quoted(data_file)).split("\n")]
    sections = [f"// {line}" for line in header + printer.remarks()]
    sections += [_braced(title, lines) for title, lines in blocks.items() if lines]
    return "\n".join(sections) + "\n"


def _blocks(
    printer: StanLoopPrinter, parts: Sequence[Coordinate], scaling: Scaling | None
) -> dict[str, list[str]]:
    """Print the lines of each block of the program, by its title and in Stan's order."""

    def function(name: str, arguments: list[str], result: Code) -> str:
        typed = [f"real {argument}" for argument in arguments]
        return _braced(f"real {name}({listed(*typed)})", [*printer.lines, f"return {result.text};"])

    functions = "\n".join(printer.helper_functions(function)).splitlines()

    printer.begin([])
    if scaling is None:
        parameters = [printer.parameter_declaration(part) for part in parts]
    else:
        parameters = [f"{printer.declared(printer.code(scaling.z).text, scaling.z)};"]

    values = {}
    for part in parts:
        if scaling is not None:
            values[part.free] = scaling.values[part.free]
        if part.is_transformed:
            values[part.symbol] = part.declared
    printer.begin(list(values.values()))
    for symbol, value in values.items():
        printer.assign(printer.code(symbol).text, value, alias=True)
    transformed = list(printer.lines)

    # The last two blocks see what that one declares, but not each other's variables.
    terms, priors = _likelihood_and_priors(printer, parts)
    with printer.block(terms + priors, ""):
        for term in terms:
            printer.increment(term)
        if priors:
            printer.increment_by_priors(priors)
    model_end = len(printer.lines)
    printer.generated_quantities()

    for signature, body in printer.slopes.items():
        functions += _braced(signature, body).splitlines()
    if any("cumulative_product(" in line for line in functions + printer.lines):
        functions = CUMULATIVE_PRODUCT.splitlines() + functions
    return {
        "functions": functions,
        "data": printer.data_declarations(),
        "parameters": parameters,
        "transformed parameters": transformed,
        "model": printer.lines[len(transformed) : model_end],
        "generated quantities": printer.lines[model_end:],
    }


def _likelihood_and_priors(
    printer: StanLoopPrinter, parts: Sequence[Coordinate]
) -> tuple[list[Expr], list[Expr]]:
    """Sort the terms. A sampler needs each Jacobian, which goes with its variable's density."""
    description = printer.description
    terms = [(x, term.is_prior) for x, term in zip(printer.terms, description.terms)]
    for part in parts if description.has_priors else ():
        if part.log_jacobian is not None and part.log_jacobian.value is None:
            terms.append((part.log_jacobian, part.symbol.name not in description.latent))
    likelihood = [x for x, is_prior in terms if not is_prior]
    priors = [x for x, is_prior in terms if is_prior]
    return likelihood, priors


def _braced(title: str, lines: Sequence[str]) -> str:
    """Print ``title { lines }``, with the lines indented by one more level."""
    body = []
    for line in lines:
        statement = line.lstrip()
        indent = " " * (2 + len(line) - len(statement))
        body.append(wrapped(statement, indent))
    return "\n".join([f"{title} {{", *body, "}"])
