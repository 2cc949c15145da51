"""The data of a regression: its response, and its design kept in ``pm.Data`` containers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable

from ppmle.errors import InputError
from ppmle.models import formulas
from ppmle.models.checks import Domain, complete_rows, require
from ppmle.models.formulas import Design
from ppmle.models.limits import NO_LIMIT, observe
from ppmle.models.priors import Declaration
from ppmle.models.sample import Sample, count_trials, per_row, read_extras, spread, take

# For each part of a formula: its coefficients, their dimension, its matrix and its offset.
_PARTS = (("beta", "term", "X", "offset"), ("gamma", "zero_term", "Z", "zero_offset"))


@dataclass(frozen=True)
class _Recipe:
    """What ``new_data`` needs; it travels with the model, on the tag of ``X``."""

    specs: tuple[Any, ...]
    categorical: frozenset[str]
    trials: Any  # a column's name or a number, where the model had one


@dataclass(frozen=True)
class Regression:
    """A checked response, with one design for each part of the formula."""

    sample: Sample
    designs: tuple[Design, ...]
    recipe: _Recipe

    @property
    def y(self) -> np.ndarray:
        return self.sample.values

    @property
    def coords(self) -> dict[str, Any]:
        terms = {part[1]: list(design.matrix) for part, design in zip(_PARTS, self.designs)}
        index = self.sample.rows
        labelled = index.is_unique and index.inferred_type in ("integer", "string")
        return {"row": index.tolist() if labelled else range(len(index)), **terms}

    def predictor(
        self, new: Declaration, target: np.ndarray, part: int = 0
    ) -> tuple[TensorVariable, float]:
        """Declare a part's coefficients, and return its linear predictor.

        ``target`` is the response on the predictor's scale. Least squares on it centres the
        default prior; the spread of its residuals is returned too, as a guess at a scale.
        """
        name, dim, matrix_name, offset_name = _PARTS[part]
        design = self.designs[part]
        matrix = design.matrix.to_numpy()
        if design.offset is not None:
            target = target - design.offset
        guess, scale = _least_squares(matrix, target)
        container = pm.Data(matrix_name, matrix, dims=("row", dim))
        container.tag.recipe = self.recipe
        eta = container @ new.real(name, guess, scale, dims=dim)
        if design.offset is not None:
            eta = eta + pm.Data(offset_name, design.offset, dims="row")
        return eta, spread(target - matrix @ guess)

    def trials(self) -> Any:
        """Declare the numbers of trials."""
        return _contained("trials", np.full(len(self.y), self.sample.trials))

    def observe(self, family: Any, **parameters: Any) -> None:
        """Add the observed variable ``y`` to the model being declared."""
        limits = {name: _contained(name, limit) for name, limit in self.sample.limits.items()}
        rows = pm.modelcontext(None)["X"].shape[0]  # so that y follows X to new data
        y = observe("y", family, parameters, limits, observed=self.y, dims="row", shape=rows)
        y.tag.rows = self.sample.rows


def _contained(name: str, value: Any) -> Any:
    """Put whatever has a value for each row in a container, so that the rows can change."""
    return pm.Data(name, value, dims="row") if np.ndim(value) else value


def _least_squares(matrix: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients, and how large each could plausibly be in the data's units."""
    size = np.abs(matrix).max(axis=0)
    size[size == 0] = 1
    scaled = matrix / size
    guess = np.linalg.lstsq(scaled, target)[0]
    deviation = scaled.std(axis=0)
    constant = deviation == 0
    scale = max(spread(target), 0.1 * np.abs(target).max()) / np.where(constant, 1, deviation)
    # An intercept must be free to make up for each slope times its column's mean.
    scale[constant] = np.linalg.norm(scale * np.where(constant, 1, scaled.mean(axis=0)))
    return guess / size, scale / size


def read_regression(
    data: Any,
    formula: Any,
    domain: Domain,
    limits: Mapping[str, Any],
    trials: Any = None,
    parts: int = 1,
) -> Regression:
    """Evaluate ``formula`` on the rows of ``data`` that have every value that it needs."""
    data = _as_frame(data)
    given = {**limits, "trials": trials}
    named = {key: formulas.column(data, v) for key, v in given.items() if isinstance(v, str)}
    given |= named
    response, *sides = _parse(formula, data, [values.name for values in named.values()], parts)
    names = formulas.columns_of([response, *sides], data)
    variables = {name: formulas.variable(data, name) for name in names}
    like = pd.Series(0.0, index=data.index, name="data")
    counts = given.pop("trials")
    extras = read_extras(like, given, counts)
    rows = complete_rows([*variables.values(), *per_row(extras), like])
    complete = {name: values.iloc[rows] for name, values in variables.items()}
    index = data.index[rows]
    y = _response(response, complete, index)
    designs = tuple(formulas.evaluate(side, complete, index) for side in sides)
    if any(design.matrix.shape[1] == 0 for design in designs):
        raise InputError(f"The formula {formula!r} leaves no coefficient to estimate.")
    recipe = _Recipe(
        tuple(design.spec for design in designs),
        frozenset(name for name, values in variables.items() if values.dtype != float),
        trials if np.isscalar(trials) else None,
    )
    return Regression(take(y, rows, domain, extras), designs, recipe)


def _as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if not isinstance(data, Mapping):
        raise InputError(f"The data come first, as a DataFrame; got {type(data).__name__}.")
    try:
        return pd.DataFrame(dict(data))
    except ValueError as error:
        raise InputError(f"The data do not form a table: {error}.") from error


def _parse(formula: Any, data: pd.DataFrame, taken: Sequence[Any], parts: int) -> list[Any]:
    """Return the response and ``parts`` sides; ``.`` means the columns with no other role."""
    response = formulas.parse(formula, [])[0]
    used = [formulas.column(data, name).name for name in formulas.columns_of([response], data)]
    others = [name for name in data if isinstance(name, str) and name not in (*used, *taken)]
    parsed = formulas.parse(formula, others)
    if len(parsed) > parts + 1:
        raise InputError(f"The formula {formula!r} has more parts after '|' than this model takes.")
    return parsed + formulas.parse("y ~ 1")[1:] * (parts + 1 - len(parsed))


def _response(part: Any, variables: Mapping[str, pd.Series], index: pd.Index) -> pd.Series:
    name = str(part)
    if name in variables and variables[name].dtype != float:
        level = variables[name].iloc[0]
        raise InputError(
            f"The response {name!r} must be numbers, but it has {level!r}. For a yes-or-no "
            f"response, write I(`{name}` == {level!r}) before the '~'."
        )
    design = formulas.evaluate(part, variables, index)
    if design.matrix.shape[1] != 1 or any(design.spec.factor_contrasts):
        raise InputError(f"The response {name} must be one column of numbers.")
    return design.matrix.iloc[:, 0]


def new_data(model: pm.Model, data: pd.DataFrame, *, trials: Any = None) -> dict[str, np.ndarray]:
    """Turn new rows into the data of a catalogue regression.

    Parameters
    ----------
    model
        A regression from this catalogue.
    data
        The new rows, with the columns that the right side of the formula reads. Levels, centres
        and knots stay those of the model's own data.
    trials
        Numbers of trials for the new rows; by default, the model's column or number.

    Returns
    -------
    dict
        A value for each ``pm.Data`` container, for ``fit.predict`` or ``pm.set_data``. Limits
        that differed between the model's rows do not apply to new rows.
    """
    has_design = isinstance(model, pm.Model) and "X" in model
    recipe = getattr(model["X"].tag, "recipe", None) if has_design else None
    if recipe is None:
        raise InputError("new_data needs a regression from ppmle.models as its first argument.")
    data = _as_frame(data)
    names = formulas.columns_of([spec.formula for spec in recipe.specs], data)
    variables = {name: formulas.variable(data, name) for name in names}
    for name, values in variables.items():
        require(values, values.notna(), "present in every new row")
        if name in recipe.categorical:
            variables[name] = values.astype("category")
    result = {name: np.full(len(data), none) for name, none in NO_LIMIT.items() if name in model}
    for (_, _, matrix_name, offset_name), spec in zip(_PARTS, recipe.specs):
        design = formulas.evaluate(spec, variables, data.index)
        result[matrix_name] = design.matrix.to_numpy(copy=True)
        if design.offset is not None:
            result[offset_name] = design.offset
    if "trials" in model:
        trials = recipe.trials if trials is None else trials
        if trials is None:
            raise InputError("Give trials=: the model's numbers of trials were not a named column.")
        trials = formulas.column(data, trials) if isinstance(trials, str) else trials
        counts = read_extras(pd.Series(0.0, index=data.index), {}, trials)["trials"]
        result["trials"] = np.full(len(data), count_trials(counts))
    elif trials is not None:
        raise InputError("This model has no numbers of trials to replace.")
    return result
