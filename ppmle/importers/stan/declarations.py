"""What a declaration says: a type, sizes and bounds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from lark import Tree

from ppmle.importers.stan.syntax import StanError
from ppmle.importers.stan.values import RANKS, StanValue, check_size, literal

_VECTORS = ("simplex", "ordered", "positive_ordered", "unit_vector", "sum_to_zero_vector")
_SQUARE = ("cholesky_factor_corr", "cholesky_factor_cov", "corr_matrix", "cov_matrix")
_UNSET_INT = -(2**31)  # what Stan leaves in an int until it is assigned


@dataclass(frozen=True)
class Declaration:
    """One declared variable. ``constraint`` is its type's name if that is constrained."""

    name: str
    kind: str
    constraint: str | None
    shape: tuple[int, ...]
    lower: StanValue | None
    upper: StanValue | None
    initial: Tree | None
    line: int
    statement: int  # where in the text it starts

    def blank(self) -> StanValue:
        """Return its value before anything is assigned to it."""
        return literal(np.full(self.shape, _UNSET_INT if self.kind == "int" else np.nan), self.kind)


def read_declarations(tree: Tree, value: Callable[[Tree], StanValue]) -> Iterator[Declaration]:
    """Yield the variables of one statement, given the function that evaluates an expression."""
    if tree.data != "declare":
        raise StanError("this block may hold only declarations.")
    arrays, written, bounds, own, *variables = tree.children
    if isinstance(written, Tree) or written.startswith("complex"):
        raise StanError("tuples and complex numbers are not supported.")

    def sizes(given: Tree | None) -> tuple[int, ...]:
        return () if given is None else tuple(value(size).size() for size in given.children)

    name = str(written)
    kind = name if name in RANKS else "vector" if name in _VECTORS else "matrix"
    inner = sizes(own)
    if name in _SQUARE and len(inner) == 1:
        inner *= 2
    if len(inner) != RANKS[kind]:
        raise StanError(f"{name} is given the wrong number of sizes.")
    limits = {str(each.children[0]): each.children[1] for each in bounds.children} if bounds else {}
    if not limits.keys() <= {"lower", "upper", "offset", "multiplier"}:
        raise StanError("only lower, upper, offset and multiplier may stand between < and >.")
    # An offset and a multiplier change only the sampler's coordinates.
    lower, upper = (value(limits[side]) if side in limits else None for side in ("lower", "upper"))
    for variable in variables:
        label, trailing, initial = variable.children
        shape = sizes(arrays) + sizes(trailing) + inner
        check_size(shape)
        if any(bound is not None and bound.shape not in ((), shape) for bound in (lower, upper)):
            raise StanError(f"a bound of {label} must be a scalar, or of its size.")
        constraint = None if name == kind else name
        yield Declaration(
            str(label),
            kind,
            constraint,
            shape,
            lower,
            upper,
            initial,
            tree.meta.line,
            tree.meta.start_pos,
        )
