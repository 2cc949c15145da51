"""The data of a regression: its response, and its design kept in ``pm.Data`` containers."""

from __future__ import annotations

from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from ppmle.errors import InputError
from ppmle.models import formulas
from ppmle.models.checks import Domain, complete_rows, for_pymc, require
from ppmle.models.formulas import Design
from ppmle.models.intervals import require_both_ends
from ppmle.models.limits import NO_LIMIT, observe_with_limits
from ppmle.models.priors import ModelBuilder
from ppmle.models.sample import (
    Sample,
    checked_sample,
    checked_trials,
    columns_among,
    read_row_arguments,
    safe_sd,
)

if TYPE_CHECKING:
    from formulaic import ModelSpec, SimpleFormula

_EXAMPLE_ROWS = 10
_MIN_RELATIVE_SCALE = 0.1  # of the response's size; keeps priors wide if it hardly varies


class _PredictorNames(NamedTuple):
    """What the pieces of one linear predictor are called in the model."""

    coefficients: str
    dim: str
    matrix: str
    offset: str


# For each side of a formula such as y ~ x | z.
_PREDICTOR_NAMES = (
    _PredictorNames("beta", "term", "X", "offset"),
    _PredictorNames("gamma", "zero_term", "Z", "zero_offset"),
)


@dataclass(frozen=True)
class DesignInfo:
    """How to build a regression's design from new rows. It is kept on the tag of ``X``.

    Attributes
    ----------
    specs
        For each side of the formula, its terms with their levels, centres and knots.
    categorical
        The variables that held categories.
    trials
        The numbers of trials, if they were given as a column's name or as one number.
    examples
        The variables in a few of the model's rows, and each side's design in those rows.
    """

    specs: tuple[ModelSpec, ...]
    categorical: frozenset[str]
    trials: ArrayLike | None
    examples: tuple[dict[str, pd.Series], tuple[Design, ...]]

    def new_data(self, containers: Container[str], data: pd.DataFrame) -> dict[str, np.ndarray]:
        """Do as the function ``new_data``, for a fit that knows only its containers' names."""
        return _new_containers(self, containers, data, None)


@dataclass(frozen=True)
class Regression:
    """A checked response, with one design for each side of the formula."""

    sample: Sample
    designs: tuple[Design, ...]
    design_info: DesignInfo

    @property
    def y(self) -> np.ndarray:
        """The response, of shape (rows,)."""
        return self.sample.values

    @property
    def coords(self) -> dict[str, Sequence[Hashable]]:
        """The labels of the rows and of each side's terms."""
        index = self.sample.rows
        has_labels = index.is_unique and index.inferred_type in ("integer", "string")
        coords = {"row": index.tolist() if has_labels else range(len(index))}
        for names, design in zip(_PREDICTOR_NAMES, self.designs):
            coords[names.dim] = list(design.matrix.columns)
        return coords

    def linear_predictor(
        self, builder: ModelBuilder, target: np.ndarray, side: int = 0
    ) -> tuple[TensorVariable, float]:
        """Declare the design and the coefficients of one side of the formula.

        Parameters
        ----------
        builder
            The model being declared.
        target
            Shape (rows,): the response on the predictor's scale. Least squares on it centres the
            coefficients' default prior.
        side
            0 for the terms after ``~``, and 1 for those after ``|``.

        Returns
        -------
        eta : TensorVariable
            Shape (rows,): the matrix times the coefficients, plus any offset.
        residual_sd : float
            Of the least-squares fit, as a guess at a scale parameter.
        """
        names = _PREDICTOR_NAMES[side]
        design = self.designs[side]
        matrix = design.matrix.to_numpy()
        if design.offset is not None:
            target = target - design.offset
        guess, scale = _least_squares(matrix, target)

        container = pm.Data(names.matrix, matrix, dims=("row", names.dim))
        container.tag.design_info = self.design_info
        eta = container @ builder.real(names.coefficients, guess, scale, dims=names.dim)
        if design.offset is not None:
            eta = eta + pm.Data(names.offset, design.offset, dims="row")
        return eta, safe_sd(target - matrix @ guess)

    def declare_trials(self) -> TensorVariable:
        """Add the number of trials in each row to the model being declared."""
        trials = for_pymc(np.full(len(self.y), self.sample.trials))
        return pm.Data("trials", trials, dims="row").astype("int64")

    def observe(self, family: type[pm.Distribution], **parameters: Any) -> None:
        """Add the observed variable ``y`` to the model being declared."""
        # Whatever has a value for each row goes in a container, so that the rows can change.
        limits = dict(self.sample.limits)
        for name, limit in self.sample.limits.items():
            if limit.ndim > 0:
                limits[name] = pm.Data(name, limit, dims="row")
        rows = pm.modelcontext(None)["X"].shape[0]  # so that y follows X to new data
        y = observe_with_limits(
            "y", family, parameters, limits, observed=for_pymc(self.y), dims="row", shape=rows
        )
        self.sample.annotate(y)


def _least_squares(matrix: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients, and how large each could plausibly be in the data's units."""
    # In units of each column's largest value, so that lstsq does not take a small one for zero.
    units = np.abs(matrix).max(axis=0)
    units[units == 0] = 1
    scaled = matrix / units
    coefficients = np.linalg.lstsq(scaled, target)[0]

    # A slope is plausible if its column, over its own spread, moves the target over the target's.
    column_sds = scaled.std(axis=0)
    is_intercept = column_sds == 0
    target_scale = max(safe_sd(target), _MIN_RELATIVE_SCALE * np.abs(target).max())
    scales = target_scale / np.where(is_intercept, 1, column_sds)
    # An intercept must be free to make up for each slope times its column's mean.
    scales[is_intercept] = np.linalg.norm(scales * np.where(is_intercept, 1, scaled.mean(axis=0)))
    return coefficients / units, scales / units


def read_regression(
    data: pd.DataFrame,
    formula: str,
    domain: Domain,
    limits: Mapping[str, object] | None = None,
    trials: ArrayLike | None = None,
    sides: int = 1,
) -> Regression:
    """Evaluate a formula on the rows of a table that have every value that it needs.

    Parameters
    ----------
    data, formula
        As the user gave them.
    domain
        The values that the response may take.
    limits, trials
        Each a number, a value for each row, or the name of a column.
    sides
        How many linear predictors the model has. One that the formula leaves out is a constant.
    """
    data = _as_frame(data)
    given = {**(limits or {}), "trials": trials}
    used_columns = []
    for name, value in given.items():
        if isinstance(value, str):
            column = formulas.get_column(data, value)
            given[name] = column
            used_columns.append(column.name)
    response, *right_sides = _parse(formula, data, used_columns, sides)
    variables = formulas.read_variables([response, *right_sides], data)
    given_trials = given.pop("trials")
    arguments = read_row_arguments(data.index, given, given_trials)

    for name in formulas.column_names([response], data):
        require_both_ends(variables[name], arguments.get("interval_end"))

    every_row = pd.Series(0.0, index=data.index, name="data")  # a formula may read no column
    rows = complete_rows([*variables.values(), *columns_among(arguments), every_row])
    complete = {name: values.iloc[rows] for name, values in variables.items()}
    index = data.index[rows]
    y = _evaluate_response(response, complete, index)
    designs = tuple(formulas.evaluate(side, complete, index) for side in right_sides)
    if any(design.matrix.shape[1] == 0 for design in designs):
        raise InputError(f"The formula {formula!r} leaves no coefficient to estimate.")

    categorical = [name for name, values in variables.items() if formulas.is_categorical(values)]
    few = np.unique(np.linspace(0, len(index) - 1, _EXAMPLE_ROWS).astype(int))
    examples = {name: values.iloc[few] for name, values in complete.items()}
    design_info = DesignInfo(
        specs=tuple(design.spec for design in designs),
        categorical=frozenset(categorical),
        trials=trials if np.isscalar(trials) else None,
        examples=(examples, tuple(design.rows(few) for design in designs)),
    )
    return Regression(checked_sample(y, domain, arguments, rows), designs, design_info)


def _as_frame(data: pd.DataFrame | Mapping[str, ArrayLike]) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if not isinstance(data, Mapping):
        raise InputError(f"The data come first, as a DataFrame; got {type(data).__name__}.")
    try:
        return pd.DataFrame(dict(data))
    except ValueError as error:
        raise InputError(f"The data do not form a table: {error}.") from error


def _parse(
    formula: str, data: pd.DataFrame, used_columns: Sequence[Hashable], sides: int
) -> list[SimpleFormula]:
    """Return the response and ``sides`` sides; ``.`` means the columns with no other role."""
    # What "." stands for depends on the response, so the formula is parsed twice.
    response = formulas.parse(formula)[0]
    has_role = list(used_columns)
    for name in formulas.column_names([response], data):
        has_role.append(formulas.get_column(data, name).name)  # as the table spells it
    others = [name for name in data if isinstance(name, str) and name not in has_role]

    response, *right_sides = formulas.parse(formula, others)
    if len(right_sides) > sides:
        raise InputError(f"The formula {formula!r} has more parts after '|' than this model takes.")
    while len(right_sides) < sides:
        _, intercept_only = formulas.parse("y ~ 1")
        right_sides.append(intercept_only)
    return [response, *right_sides]


def _evaluate_response(
    response: SimpleFormula, variables: Mapping[str, pd.Series], index: pd.Index
) -> pd.Series:
    name = str(response)
    if name in variables and formulas.is_categorical(variables[name]):
        level = variables[name].iloc[0]
        raise InputError(
            f"The response {name!r} must be numbers, but it has {level!r}. For a yes-or-no "
            f"response, write I(`{name}` == {level!r}) before the '~'."
        )
    design = formulas.evaluate(response, variables, index, finite=False)
    if design.matrix.shape[1] != 1 or any(design.spec.factor_contrasts):
        raise InputError(f"The response {name} must be one column of numbers.")
    return design.matrix.iloc[:, 0]


def new_data(
    model: pm.Model, data: pd.DataFrame, *, trials: ArrayLike | None = None
) -> dict[str, np.ndarray]:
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
    return _new_containers(_design_info(model), model, data, trials)


def _new_containers(
    info: DesignInfo, model: Container[str], data: pd.DataFrame, trials: ArrayLike | None
) -> dict[str, np.ndarray]:
    examples, designs = info.examples
    for design in designs:
        formulas.require_row_by_row(design, examples)
    data = _as_frame(data)
    variables = formulas.read_variables([spec.formula for spec in info.specs], data)
    for name, values in variables.items():
        require(values, values.notna(), "present in every new row")
        if name in info.categorical:
            variables[name] = values.astype("category")

    containers = {}
    for name, no_limit in NO_LIMIT.items():
        if name in model:
            containers[name] = np.full(len(data), no_limit)
    for names, spec in zip(_PREDICTOR_NAMES, info.specs):
        design = formulas.evaluate(spec, variables, data.index)
        containers[names.matrix] = design.matrix.to_numpy(copy=True)
        if design.offset is not None:
            containers[names.offset] = design.offset
    if "trials" in model:
        containers["trials"] = _new_trials(data, info.trials if trials is None else trials)
    elif trials is not None:
        raise InputError("This model has no numbers of trials to replace.")
    return containers


def _design_info(model: pm.Model) -> DesignInfo:
    has_design = isinstance(model, pm.Model) and "X" in model
    if not has_design or not hasattr(model["X"].tag, "design_info"):
        raise InputError("new_data needs a regression from ppmle.models as its first argument.")
    return model["X"].tag.design_info


def _new_trials(data: pd.DataFrame, trials: ArrayLike | None) -> np.ndarray:
    """Return the number of trials in each new row."""
    if trials is None:
        raise InputError("Give trials=: the model's numbers of trials were not a named column.")
    if isinstance(trials, str):
        trials = formulas.get_column(data, trials)
    arguments = read_row_arguments(data.index, {}, trials)
    return np.full(len(data), checked_trials(arguments["trials"]))
