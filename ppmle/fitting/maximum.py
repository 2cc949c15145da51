"""What a search found, with its verdict: what every analysis starts from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ppmle.core.arguments import VarNames, read_names
from ppmle.core.layout import is_label_of
from ppmle.core.likelihood import EPS, Array, Likelihood, Point, Problem, own_data
from ppmle.core.model import Model
from ppmle.core.options import FIRTH
from ppmle.core.status import NO_MAXIMUM, OK
from ppmle.errors import InputError
from ppmle.fitting.edges import on_support_edge
from ppmle.fitting.estimands import NO_COORDINATE, Estimands
from ppmle.fitting.selection import Elements, Selection
from ppmle.numerics.jeffreys import Jeffreys
from ppmle.numerics.satterthwaite import Satterthwaite
from ppmle.numerics.verdict.elements import free_coordinates, reported_point, standard_errors
from ppmle.numerics.verdict.judge import Solution

if TYPE_CHECKING:
    from ppmle.numerics.sparse.covariance import SparseCovariance

Place = tuple[str, int]  # an element: its variable, and its flat index there


@dataclass(frozen=True, eq=False)
class Maximum:
    """The best point of one model's likelihood.

    Attributes
    ----------
    problem, solution
        Batches of one. The problem has any enumerated coordinates fixed at their estimates.
    others
        The other maxima that were found (K, p), from the highest down. Some may be equally high,
        but none is a mere relabelling of another.
    seed
        What the analyses draw from, unless they are given another.
    saved
        The reported elements as they stood in a file, if the maximum was rebuilt from one.
    covariance_roots
        A store for the covariance estimators, by kind, since some take long.
    """

    model: Model
    problem: Problem
    solution: Solution
    others: Array
    seed: int = 0
    saved: Elements | None = None
    covariance_roots: dict[str, tuple[Array, str]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out the likelihood's routines, which the model builds again."""
        problem = (self.is_penalised, self.problem.lower, self.problem.upper)
        rest = (self.solution, self.others, self.seed, self.saved)
        return _unpickled, (type(self), self.model, *problem, *rest)

    def of(self, model: Model) -> "Maximum":
        """Return the same maximum, of a model that writes the same likelihood in another way."""
        if model is self.model:
            return self
        problem = replace(self.problem, likelihood=_objective(model, self.is_penalised))
        return type(self)(model, problem, self.solution, self.others, self.seed)

    @property
    def is_penalised(self) -> bool:
        """Whether the problem has Jeffreys's penalty added to the model's likelihood."""
        return isinstance(self.problem.likelihood, Jeffreys)

    @property
    def has_profile(self) -> bool:
        """Whether the estimate is a maximum at all. Firth's is only in a canonical model."""
        return self.model.estimator != FIRTH or self.is_penalised

    @property
    def u(self) -> Array:
        """The coordinates at which the search ended, as a batch of one."""
        return self.solution.u

    @property
    def estimate(self) -> Array:
        """The coordinates (p,), with each that is on an edge put exactly there."""
        return reported_point(self.problem, self.solution)[0]

    @property
    def point(self) -> Point:
        """The parameters' values where the search ended."""
        return self.model.coordinates.to_point(self.u[0])

    @property
    def height(self) -> float:
        """The value that was maximised: with the priors, for a MAP."""
        return float(self.solution.value[0])

    @property
    def exists(self) -> bool:
        """Whether there is a maximum, or at least a finite limit for one."""
        return not self.solution.unbounded[0] and self.solution.status[0] <= NO_MAXIMUM

    @property
    def free(self) -> Array:
        """Marks the coordinates (p,) that covariances are taken over."""
        return free_coordinates(self.problem, self.solution)[0]

    @property
    def enumerated(self) -> Array:
        """Marks the coordinates (p,) that were found by trying every value."""
        return self.problem.fixed[0]

    @cached_property
    def support_edges(self) -> Array:
        """Marks the coordinates (p,) that rest on an edge of the data's support."""
        return on_support_edge(self.problem, self.solution)[0]

    @cached_property
    def _reported(self) -> Estimands:
        return Estimands(self.model, self.model.reported)

    @cached_property
    def _per_row(self) -> Estimands:
        return Estimands(self.model, self.model.per_row)

    @cached_property
    def reported(self) -> Elements:
        """The elements of the default tables."""
        return self.saved or self._estimated(self._reported)

    @cached_property
    def per_row(self) -> Elements | None:
        """The Deterministics that are too long for those tables, if there are any."""
        return self._estimated(self._per_row) if self.model.per_row else None

    def _estimated(self, estimands: Estimands) -> Elements:
        values, codes = estimands.estimate(self.problem, self.solution)
        return Elements(estimands.layout, values[0], codes[0], estimands.fixed)

    def reported_at(self, points: Array) -> Array:
        """Return the reported elements (B, m) at other points."""
        return self._reported.values(points)

    def select(self, var_names: VarNames = None) -> Selection:
        """Return some elements by name; by default, the reported ones that were not fixed."""
        names = read_names(var_names)
        if self.reported.has_all(names):
            return self.reported.select(names)
        self._refuse_latent(names or ())
        every = self.reported if self.per_row is None else self.reported.followed_by(self.per_row)
        return every.select(names)

    def _refuse_latent(self, names: Sequence[str]) -> None:
        """Say why a variable that the model does have has no estimate."""
        model = self.model
        variables = model.variables
        if not variables.latent:
            return
        estimated = {*model.reported, *model.per_row}
        for variable in (*variables.latent, *variables.deterministics):
            is_named = any(name == variable or is_label_of(name, variable) for name in names)
            if is_named and variable not in estimated:
                raise InputError(
                    f"{variable} is random, or depends on a latent variable, so it is predicted "
                    f"and not estimated. Use conditional_modes({variable!r})."
                )

    def reported_root(self, root: Array) -> Array:
        """Turn a root (p, k) of the coordinates' covariance into one of the reported elements'."""
        return self._delta_method(self._reported, self.reported, root)

    def per_row_root(self, root: Array) -> Array:
        """Do the same for the ``per_row`` elements."""
        assert self.per_row is not None
        return self._delta_method(self._per_row, self.per_row, root)

    def selected_root(self, chosen: Selection, root: Array) -> Array:
        """Do the same for some elements."""
        parts = [self.reported_root(root)]
        if chosen.layout.size > self.reported.layout.size:
            parts.append(self.per_row_root(root))
        return np.vstack(parts)[chosen.positions]

    def _delta_method(self, estimands: Estimands, elements: Elements, root: Array) -> Array:
        """Return J R, for the elements' Jacobian J. A row is NaN where an error has no meaning."""
        columns = root[:, root.any(0)] if root.any() else np.zeros((len(root), 1))
        slopes = estimands.quantities.slopes(self.u, self.problem.data_index, columns[None])
        carried = slopes[0].copy()
        # What is constant but for rounding, as a correlation matrix's diagonal is, has no error.
        carried[standard_errors(carried) < 2 * EPS * np.abs(elements.values)] = 0.0
        has_own = estimands.own_coordinate != NO_COORDINATE
        known = estimands.fixed.copy()
        known[has_own] = self.enumerated[estimands.own_coordinate[has_own]]
        carried[(elements.codes != OK) | known] = np.nan
        if not self.exists:
            carried[:] = np.nan
        return carried

    def recorded_covariance(self) -> tuple[Array, Array | None]:
        """Return the ``root`` and the ``errors`` of the fit's record."""
        return self.reported_root(self.solution.root[0]), None

    @cached_property
    def _satterthwaite(self) -> Satterthwaite | None:
        restricted = self.model.restricted
        if restricted is None or not restricted.is_gaussian:
            return None
        return Satterthwaite.at(restricted, self.u, own_data(), self.solution.root)

    @property
    def has_degrees(self) -> bool:
        """Whether contrasts of the coefficients are referred to t distributions."""
        return self._satterthwaite is not None

    def degrees(self, slopes: Array) -> Array:
        """Return the degrees of freedom (m,) of quantities with slopes (m, p) along the root."""
        if self._satterthwaite is None:
            return np.full(len(slopes), np.inf)
        return self._satterthwaite.degrees(slopes[None])[0]

    def element_degrees(self, *, per_row: bool = False) -> Array | None:
        """Return those of the reported or the ``per_row`` elements; None if all are infinite."""
        if not self.has_degrees:
            return None
        root = self.solution.root[0]
        carried = self.per_row_root(root) if per_row else self.reported_root(root)
        return self.degrees(along_every_column(carried, root))

    def per_row_errors(self) -> Array:
        """Return the default standard errors of the ``per_row`` elements."""
        return standard_errors(self.per_row_root(self.solution.root[0]))

    # With very many effects, an analysis is run on a view that has only the coordinates it needs.
    # Any other maximum is its own view.

    @property
    def sparse_covariance(self) -> "SparseCovariance | None":
        """The default covariance of the coordinates, if it is held in sparse factors."""
        return None

    @property
    def kept(self) -> Array:
        """The positions of this view's coordinates among those of the whole maximum."""
        return np.arange(self.u.size)

    def can_focus(self, places: Sequence[Place]) -> bool:
        """Whether some elements read few enough effects for ``focused`` to be quick."""
        return True

    def focused(self, places: Sequence[Place]) -> "Maximum":
        """Return a view in which some elements have the same joint profile."""
        return self

    def foci(self, places: Sequence[Place]) -> Iterator[tuple["Maximum", Array]]:
        """Yield views for the elements' single profiles, each with the positions that it serves."""
        yield self, np.arange(len(places))

    def dense(self, what: str, remedy: str) -> "Maximum":
        """Return the view with every coordinate, or raise if there are too many for ``what``."""
        return self


def along_every_column(slopes: Array, root: Array) -> Array:
    """Turn slopes (m, k) along a root's columns that are not zero into slopes (m, p) along all."""
    every = np.zeros((len(slopes), root.shape[1]))
    if root.any():
        every[:, root.any(0)] = slopes
    return every


def _objective(model: Model, is_penalised: bool) -> Likelihood:
    if not is_penalised:
        return model.likelihood
    assert model.score_moments is not None
    return Jeffreys(model.likelihood, model.score_moments)


def _unpickled(
    kind: type[Maximum], model: Model, is_penalised: bool, lower: Array, upper: Array, *rest: Any
) -> Maximum:
    return kind(model, Problem(_objective(model, is_penalised), own_data(), lower, upper), *rest)
