"""Runs a program's blocks in turn, on its data and on placeholders for its parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable

from ppmle.errors import InputError
from ppmle.importers.arrays import parameter_placeholder, placeholder
from ppmle.importers.draft import DraftData
from ppmle.importers.stan.addends import TargetTerm
from ppmle.importers.stan.constraints import Range, declared_range, range_of, violations
from ppmle.importers.stan.data import check_constraints, declared_values
from ppmle.importers.stan.declarations import Declaration
from ppmle.importers.stan.interpreter import StanInterpreter
from ppmle.importers.stan.state import Slot
from ppmle.importers.stan.syntax import StanError, StanProgram
from ppmle.importers.stan.values import Names, StanValue, dtype_of, literal, symbolic


@dataclass(frozen=True)
class Owner:
    """A variable whose elements are the cells from ``start`` on."""

    declared: Declaration
    value: StanValue
    start: int


@dataclass
class StanRun:
    """What running a program gave. ``frozen`` are the data that decided which statements ran."""

    interpreter: StanInterpreter
    data: list[DraftData] = field(default_factory=list)
    given: dict[str, np.ndarray] = field(default_factory=dict)
    declared_parameters: list[Declaration] = field(default_factory=list)
    owners: list[Owner] = field(default_factory=list)
    parameters: dict[str, Owner] = field(default_factory=dict)
    derived: dict[str, StanValue] = field(default_factory=dict)
    target: list[TargetTerm] = field(default_factory=list)
    frozen: set[str] = field(default_factory=set)
    before_model: dict[str, Slot] = field(default_factory=dict)

    def own(self, declared: Declaration, value: StanValue) -> Owner:
        """Number the elements of a variable."""
        last = self.owners[-1] if self.owners else None
        start = 0 if last is None else last.start + prod(last.declared.shape)
        cells = start + np.arange(prod(declared.shape)).reshape(declared.shape)
        self.owners.append(Owner(declared, replace(value, cells=cells), start))
        return self.owners[-1]

    def owners_of(self, cells: np.ndarray) -> np.ndarray:
        """Return the position in ``owners`` of each cell's variable, or -1 for no cell."""
        return np.searchsorted([owner.start for owner in self.owners], cells, side="right") - 1

    def parameters_in(self, *values: StanValue) -> Names:
        return frozenset().union(*(value.reads for value in values)) & frozenset(self.parameters)

    def placeholders(self) -> dict[TensorVariable, np.ndarray]:
        return {each.placeholder: each.values for each in self.data}

    def ranges(self) -> dict[TensorVariable, Range]:
        """Return the least and the greatest value that each placeholder can have."""
        ranges = {each.placeholder: range_of(each.values) for each in self.data}
        return ranges | {
            x.value.tensor: declared_range(x.declared) for x in self.parameters.values()
        }

    def target_if(self, owner: Owner, number: float) -> list[TargetTerm]:
        """Return what the model block would add if a variable held only this number.

        The program's own densities are taken apart into the terms that they return.
        """
        declared = owner.declared
        value = literal(np.full(declared.shape, number), declared.kind)
        slot = replace(
            self.before_model[declared.name], value=replace(value, cells=owner.value.cells)
        )
        variables = self.before_model | {declared.name: slot}
        target: list[TargetTerm] = []
        with self.interpreter.state.changed(
            variables=variables, target=target, opens_densities=True
        ):
            self.interpreter.run_block("model")
        self.frozen |= self.interpreter.state.frozen.union(*(x.value.frozen for x in target))
        return target


def run_program(program: StanProgram, data: Mapping[str, Any]) -> StanRun:
    """Run every block that the density depends on."""
    interpreter = StanInterpreter(program)
    run = StanRun(interpreter)
    _data(interpreter, run, data)
    _transformed_data(interpreter, run)
    interpreter.needs_numbers = False
    _parameters(interpreter, run)
    _transformed_parameters(interpreter, run)
    run.before_model = dict(interpreter.state.variables)
    interpreter.run_block("model")
    run.target = interpreter.state.target
    values = [*run.derived.values(), *(addend.value for addend in run.target)]
    run.frozen = interpreter.state.frozen.union(*(value.frozen for value in values))
    return run


def _declared(interpreter: StanInterpreter, block: str, *, strict: bool) -> Any:
    """Yield each variable of a block, which may hold other statements unless it is ``strict``."""
    program = interpreter.program
    for tree in program.statements(block):
        if strict or tree.data == "declare":
            with program.at(tree.meta.line):
                declarations = interpreter.declarations(tree)
                for each in declarations:
                    if strict and each.name in interpreter.state.variables:
                        raise StanError(f"{each.name} is declared twice.")
                    if strict and each.initial is not None:
                        raise StanError(f"{each.name} cannot be given a value in this block.")
            yield from declarations


def _data(interpreter: StanInterpreter, run: StanRun, data: Mapping[str, Any]) -> None:
    for declared in _declared(interpreter, "data", strict=True):
        with interpreter.program.at(declared.line, InputError):
            numbers = declared_values(declared, data)
            check_constraints(declared, numbers)
        run.given[declared.name] = numbers
        value = literal(numbers, declared.kind)
        if declared.shape or declared.kind != "int":  # a lone int is nearly always a size
            blank = placeholder(declared.name, numbers.ndim, dtype_of(declared.kind))
            run.data.append(DraftData(declared.name, blank, numbers))
            value = symbolic(blank, value, known=numbers, reads=frozenset([declared.name]))
        interpreter.state.declare(declared.name, run.own(declared, value).value)


def _transformed_data(interpreter: StanInterpreter, run: StanRun) -> None:
    interpreter.run_block("transformed data")
    for declared in _declared(interpreter, "transformed data", strict=False):
        value = interpreter.state.read(declared.name)
        with interpreter.program.at(declared.line, InputError):
            if value.known is None:
                raise StanError("an ODE cannot be solved in the transformed data.")
            check_constraints(declared, value.known)
        if value.reads:
            interpreter.state.declare(declared.name, run.own(declared, value).value)


def _parameters(interpreter: StanInterpreter, run: StanRun) -> None:
    for declared in _declared(interpreter, "parameters", strict=True):
        with interpreter.program.at(declared.line):
            if declared.kind == "int":
                raise StanError("a parameter cannot be an int.")
        run.declared_parameters.append(declared)
        value = declared.blank()
        if prod(declared.shape):
            blank = parameter_placeholder(declared.name, declared.shape)
            owner = run.own(declared, symbolic(blank, value, reads=frozenset([declared.name])))
            run.parameters[declared.name] = owner
            value = owner.value
        interpreter.state.declare(declared.name, value)


def _transformed_parameters(interpreter: StanInterpreter, run: StanRun) -> None:
    state = interpreter.state
    interpreter.run_block("transformed parameters")
    ranges = run.ranges()
    for declared in _declared(interpreter, "transformed parameters", strict=False):
        value = state.read(declared.name)
        if not prod(declared.shape):
            continue
        run.derived[declared.name] = value
        for broken in violations(declared, value, ranges):
            with state.under(broken):
                state.increment(literal(-np.inf), declared.statement, "constraint")
