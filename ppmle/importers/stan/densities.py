"""Calls of a density or a tail, as rows: one variate and its arguments in each lane."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.mixture import _Hurdle
from pytensor.tensor import TensorVariable

from ppmle.importers.draft import Law
from ppmle.importers.stan.families import FAMILIES, GLM_FAMILIES, ZERO_COUNT, ZERO_REAL, StanFamily
from ppmle.importers.stan.library import call_builtin, stack
from ppmle.importers.stan.operators import binary, transpose
from ppmle.importers.stan.syntax import StanError
from ppmle.importers.stan.values import (
    RANKS,
    StanValue,
    as_real,
    compute,
    lane_count,
    literal,
    spread,
    take_lanes,
)


@dataclass(frozen=True)
class Form:
    """A family; or a mixture of some forms; or one that is truncated or censored at some sides.

    A compound's arguments are those of its parts, and then its weights or its bounds.
    """

    family: StanFamily
    wrapper: Any = None
    parts: tuple["Form", ...] = ()
    sides: tuple[str, ...] = ()

    @property
    def is_named(self) -> bool:
        return self.family.law is not None and all(part.is_named for part in self.parts)

    def law(self, arguments: Iterator[TensorVariable]) -> Law:
        """Return the distribution, taking its arguments from the iterator."""
        family = self.family
        if self.wrapper is None:
            own = [next(arguments) for _ in family.ranks[1:]]
            if family.law is not None:
                return family.law(*own)
            core = [
                f"({','.join(f'n{i}{j}' for j in range(n))})" for i, n in enumerate(family.ranks)
            ]
            keywords = {
                "logp": family.formula,
                "random": family.random,
                "signature": f"{','.join(core[1:])}->{core[0]}" if own else None,
                "dtype": "int64" if family.support is None else "float64",
            }
            return Law(pm.CustomDist, keywords, tuple(own))
        parts = [part.law(arguments) for part in self.parts]
        if self.wrapper in (pm.Mixture, _Hurdle):
            return Law(self.wrapper, {"w": next(arguments), "comp_dists": parts})
        bounds = {side: next(arguments) - family.first for side in self.sides}
        return Law(self.wrapper, {"dist": parts[0], "lower": None, "upper": None} | bounds)

    def bounded(self, wrapper: Any, sides: Sequence[str]) -> "Form":
        return Form(self.family, wrapper, (self,), tuple(sides))


@dataclass(frozen=True)
class DensityRows:
    """Some rows of an "lpdf", an "lcdf" or an "lccdf", each multiplied by its weight.

    The variate has a lane for each row. An argument has too, unless all the rows share it.
    ``is_split`` marks the elements of a density of a whole vector, which may not add up to it.
    """

    form: Form
    kind: str
    variate: StanValue
    arguments: tuple[StanValue, ...]
    weights: np.ndarray
    shape: tuple[int, ...]  # of the rows, before they were put in one line
    is_split: bool = False

    @property
    def count(self) -> int:
        return len(self.weights)

    def take(self, rows: np.ndarray) -> "DensityRows":
        """Return some of the rows."""
        return replace(
            self,
            variate=take_lanes(self.variate, rows),
            arguments=tuple(take_lanes(argument, rows) for argument in self.arguments),
            weights=self.weights[rows],
            shape=(len(rows),),
        )

    def log_values(self) -> StanValue:
        """Return each row's value, without its weight."""
        rows = compute(self._formula, [self.variate, *self.arguments], "real", shape=(self.count,))
        return replace(rows, variates=rows.variates | {self.variate.reads})

    def log_value_at(self, number: float) -> StanValue:
        """Return each row's value if its variate were this number. They may all share one."""
        lanes = lane_count(self.arguments)
        shape = () if lanes is None else (lanes,)
        return compute(self._formula, [literal(number), *self.arguments], "real", shape=shape)

    def _formula(self, xp: Any, y: TensorVariable, *arguments: TensorVariable) -> TensorVariable:
        form = self.form
        if form.wrapper is None and form.family.formula is not None:
            return form.family.formula(y, *arguments)
        function = {"lpdf": pm.logp, "lcdf": pm.logcdf, "lccdf": pm.logccdf}[self.kind]
        y = y - form.family.first if form.family.first else y
        return function(form.law(iter(arguments)).distribution(), y)

    def weighted_values(self) -> StanValue:
        """Return what each row adds."""
        if (self.weights == 1).all():
            return self.log_values()
        return binary("*", literal(self.weights, laned=True), self.log_values())


def is_family(name: str) -> bool:
    return name in FAMILIES or name in GLM_FAMILIES


def read_call(name: str, kind: str, values: Sequence[StanValue], lanes: int | None) -> DensityRows:
    """Return the rows of ``name_kind(variate | arguments)``, in a frame of so many lanes."""
    if name in GLM_FAMILIES:
        values = _linear_predictor(name, values)
        name = GLM_FAMILIES[name]
    family = FAMILIES[name]
    if family.support is None and family.ranks[0] == 1:
        values = [values[0], compute(lambda xp, y: y.sum(-1), values[:1], "int"), *values[1:]]
    if len(values) != len(family.ranks):
        raise StanError(f"{name} is given the wrong number of arguments.")
    if family.support is None and values[0].kind != "int":
        raise StanError(f"{name} is a distribution of ints.")
    if kind != "lpdf" and (family.law is None or family.ranks[0]):
        raise StanError(f"{name}_{kind} is not supported.")
    return rows_of(Form(family), kind, values, family.ranks, lanes)


def draw(name: str, arguments: Sequence[StanValue], lanes: int) -> StanValue:
    """Return the value of ``name_rng(arguments)``: in each lane, one draw or an array of them."""
    family = FAMILIES.get(name)
    if family is None or family.ranks[0]:
        raise StanError(f"{name}_rng is not supported.")
    rows = read_call(name, "lpdf", [literal(0), *arguments], lanes)

    def formula(xp: Any, y: TensorVariable, *given: TensorVariable) -> TensorVariable:
        law = rows.form.law(iter(given))
        sized = replace(law, keywords={**law.keywords, "size": rows.count})
        return (sized.distribution() + family.first).reshape(rows.shape)

    kind = "int" if family.support is None else "real"
    return compute(formula, [rows.variate, *rows.arguments], kind, shape=rows.shape)


def rows_of(
    form: Form, kind: str, values: Sequence[StanValue], ranks: Sequence[int], lanes: int | None
) -> DensityRows:
    """Put the lanes, and the elements of vectorised arguments, into one line of rows."""
    if any(len(value.shape) < rank for value, rank in zip(values, ranks)):
        raise StanError("an argument of this distribution has too few dimensions.")
    batches = {x.shape[: len(x.shape) - rank] for x, rank in zip(values, ranks)} - {()}
    if len(batches) > 1:
        raise StanError(f"the sizes {' and '.join(map(str, sorted(batches)))} do not match.")
    lengths = {n for x, rank in zip(values, ranks) for n in x.shape[len(x.shape) - rank :]}
    if ranks[0] and len(lengths) > 1:
        raise StanError("the sizes of this distribution's arguments do not match.")
    batch = next(iter(batches), ())
    variate, *arguments = (_in_rows(x, rank, lanes, batch) for x, rank in zip(values, ranks))
    shape = batch if lanes is None else (lanes, *batch)
    count = prod(shape)
    if form.family.support is not None:
        variate = as_real(variate)
    return DensityRows(form, kind, spread(variate, count), tuple(arguments), np.ones(count), shape)


def _in_rows(value: StanValue, rank: int, lanes: int | None, batch: tuple[int, ...]) -> StanValue:
    event = value.shape[len(value.shape) - rank :]
    has_batch = len(value.shape) > rank
    if value.lanes is None and not has_batch:
        return value
    kind = value.kind if RANKS[value.kind] <= rank else "real"
    shape = batch if lanes is None else (lanes, *batch)
    key = (...,) if has_batch else (slice(None), *[None] * len(batch))

    def formula(xp: Any, x: Any) -> Any:
        if len(shape) == 1:
            return x
        return xp.broadcast_to(x[key], (*shape, *event)).reshape((prod(shape), *event))

    return compute(formula, [value], kind, moves=1, laned=True)


def lane_totals(rows: DensityRows, lanes: int | None) -> StanValue:
    """Return the value of the call: the sum of the rows in each lane."""
    values = rows.log_values()
    if lanes is None:
        return compute(lambda xp, x: x.sum(), [values], "real", laned=False)
    if rows.count == lanes:
        return values
    return compute(lambda xp, x: x.reshape((lanes, rows.count // lanes)).sum(-1), [values], "real")


def truncated(rows: DensityRows, bounds: dict[str, StanValue], lanes: int | None) -> DensityRows:
    """Return the rows of a distribution that is truncated at a "lower" or an "upper" bound."""
    if not rows.form.is_named or rows.form.family.ranks[0] or any(x.shape for x in bounds.values()):
        raise StanError("only a built-in univariate distribution can be truncated, by scalars.")
    batch = rows.shape if lanes is None else rows.shape[1:]
    ends = tuple(_in_rows(bound, 0, lanes, batch) for bound in bounds.values())
    form = rows.form.bounded(pm.Truncated, list(bounds))
    return replace(rows, form=form, arguments=rows.arguments + ends)


def mixed(components: Sequence[DensityRows], log_weights: StanValue) -> DensityRows | None:
    """Return the rows of a mixture, if these are densities of one variate that PyMC can mix."""
    first = components[0]
    cells = first.variate.cells
    for each in components:
        family = each.form.family
        is_plain = each.kind == "lpdf" and each.form.is_named and (each.weights == 1).all()
        is_alike = (family.support is None) == (first.form.family.support is None)
        is_alike &= family.first == first.form.family.first
        if not (is_plain and is_alike and np.array_equal(each.variate.cells, cells)):
            return None
    if cells is None or (cells < 0).any():
        return None
    weights = compute(lambda xp, x: xp.softmax(x, axis=-1), [log_weights], "vector")
    form = Form(first.form.family, pm.Mixture, tuple(each.form for each in components))
    arguments = [argument for each in components for argument in each.arguments]
    return replace(first, form=form, arguments=(*arguments, weights))


def with_zeros(
    rows: DensityRows, log_zero: StanValue, log_rest: StanValue, *, is_hurdle: bool
) -> DensityRows:
    """Return rows that are zero, or else drawn as before, with these two log-probabilities."""
    family = rows.form.family
    zero = Form(ZERO_COUNT if family.support is None else ZERO_REAL)
    form = Form(family, _Hurdle if is_hurdle else pm.Mixture, (zero, rows.form))
    weights = call_builtin("exp", [stack([log_zero, log_rest], "vector")])
    return replace(rows, form=form, arguments=(*rows.arguments, weights))


def _linear_predictor(name: str, values: Sequence[StanValue]) -> list[StanValue]:
    """Return a GLM's variate, and its arguments as its family takes them."""
    leading = 2 if name == "binomial_logit_glm" else 1
    if len(values) < leading + 3:
        raise StanError(f"{name} is given too few arguments.")
    x, *rest = values[leading:]
    if name == "ordered_logistic_glm":
        return [values[0], binary("*", x, rest[0]), *rest[1:]]
    intercept, slopes, *others = rest
    product = binary("*", x, slopes)
    if name == "categorical_logit_glm":
        predictor = compute(lambda xp, a, b: a + b, [product, transpose(intercept)], product.kind)
    else:
        predictor = binary("+", product, intercept)
    return [*values[:leading], predictor, *others]
