"""The maximum of a model with very many effects: its errors, its statuses and its smaller views."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from ppmle.core.arguments import VarNames
from ppmle.core.layout import Layout
from ppmle.core.likelihood import EPS, Array, Problem, own_data
from ppmle.core.model import Model
from ppmle.core.sizes import may_be_dense
from ppmle.core.status import OK
from ppmle.errors import InferenceError
from ppmle.fitting.estimands import NO_COORDINATE, Estimands
from ppmle.fitting.maximum import Maximum, Place
from ppmle.fitting.selection import Elements, Selection
from ppmle.fitting.sparse.focus import FocusedModel, Section
from ppmle.fitting.sparse.search import sparse_structure
from ppmle.numerics.sparse.concentrated import Concentrated
from ppmle.numerics.sparse.covariance import SparseCovariance
from ppmle.numerics.sparse.elements import sparse_element_status
from ppmle.numerics.sparse.solution import SparseSolution
from ppmle.numerics.sparse.structure import EffectStructure
from ppmle.numerics.verdict.elements import element_status, standard_errors
from ppmle.numerics.verdict.judge import Solution, solve

# The effects that one profile or test may read: each then costs as much as a common coordinate.
_MOST_IN_FOCUS = 100
_MOST_FOCI = 200  # past the limit on dense parameters, where each takes a second or more
# Relative: a slope may be zero at the estimate by chance, so it is taken this far away as well.
_BESIDE = 1e-3


def maximum_at(
    model: Model,
    problem: Problem,
    solution: Solution,
    others: Array,
    seed: int,
    saved: Elements | None = None,
) -> Maximum:
    """Return the kind of maximum that suits a solution."""
    if isinstance(solution, SparseSolution):
        return SparseMaximum(model, problem, solution, others, seed, saved)
    return Maximum(model, problem, solution, others, seed, saved)


@dataclass(frozen=True, eq=False)
class SparseMaximum(Maximum):
    """A maximum whose covariance is held in factors."""

    solution: SparseSolution
    _errors: dict[tuple[str, ...], tuple[Array, Array]] = field(default_factory=dict)

    @property
    def sparse_covariance(self) -> SparseCovariance | None:
        return self.solution.parts.covariance

    # Errors and statuses.

    def _parts_of_errors(self, estimands: Estimands) -> tuple[Array, Array]:
        """Return a root (m, k) of what the common coordinates give, and what the effects add (m,).

        The second is a standard error. Neither takes account of the elements' statuses.
        """
        covariance = self.sparse_covariance
        size = estimands.layout.size
        if covariance is None:
            return np.full((size, 1), np.nan), np.zeros(size)

        def slopes(basis: Array) -> Array:
            return estimands.quantities.slopes(self.u, own_data(), basis[None])[0]

        if estimands.names not in self._errors:
            gradients = partial(self.gradients, estimands.layout)
            own = np.sqrt(covariance.effect_variances(slopes, gradients))
            shared = covariance.shared if covariance.shared.size else np.zeros((covariance.size, 1))
            self._errors[estimands.names] = (slopes(shared), own)
        return self._errors[estimands.names]

    def gradients(self, layout: Layout, positions: Array, u: Array | None = None) -> Array:
        """Return the gradients (K, p) of some elements; by default, at the maximum."""
        return self.model.gradients(layout, positions, self.u[0] if u is None else u)

    def _estimated(self, estimands: Estimands) -> Elements:
        is_plain = self.sparse_covariance is None or self.solution.status[0] == OK
        codes = None if is_plain else self._statuses(estimands)[None]
        values, codes = estimands.estimate(self.problem, self.solution, codes)
        return Elements(estimands.layout, values[0], codes[0], estimands.fixed)

    def _statuses(self, estimands: Estimands) -> Array:
        """Return the status codes (m,). Elements that read no effect have the dense rules."""
        shared, own = self._parts_of_errors(estimands)
        errors = np.hypot(standard_errors(shared), own)
        quantities = estimands.quantities
        codes = sparse_element_status(self.problem, self.solution, quantities, errors)
        common = self.solution.parts.common
        if common is None or common.status[0] == OK:
            return codes
        structure = self._structure
        moved = structure.with_effects(self.u[0], self._beside[structure.effects])
        here, there = estimands.values(np.stack([self.u[0], moved]))
        positions = np.flatnonzero(here == there)
        of_common = Section(self.u[0], structure.common).quantities(quantities, positions)
        problem = Problem.of(Concentrated(structure, structure.common, self.u[0]))
        codes[positions] = element_status(problem, common, of_common)[0]
        return codes

    def _usable_errors(self, estimands: Estimands, elements: Elements) -> tuple[Array, Array]:
        """Return the root that is complete for the elements that read no effect, and all errors."""
        shared, own = self._parts_of_errors(estimands)
        errors = np.hypot(standard_errors(shared), own)
        is_constant = errors < 2 * EPS * np.abs(elements.values)
        has_none = (elements.codes != OK) | elements.fixed
        errors = np.select([has_none, is_constant], [np.nan, 0.0], errors)
        root = np.where(is_constant[:, None], 0.0, shared)
        root[has_none | ~(own == 0)] = np.nan
        return root, errors

    def recorded_covariance(self) -> tuple[Array, Array | None]:
        return self._usable_errors(self._reported, self.reported)

    def per_row_errors(self) -> Array:
        assert self.per_row is not None
        return self._usable_errors(self._per_row, self.per_row)[1]

    # Smaller views.

    @cached_property
    def _structure(self) -> EffectStructure:
        structure = self.solution.parts.structure or sparse_structure(self.model)
        assert structure is not None
        return structure

    @cached_property
    def _beside(self) -> Array:
        """A point (p,) near the maximum, at which every coordinate differs."""
        u = self.u[0]
        (side,), _ = self.problem.nearest_bound(self.u)
        size = np.where(u == 0, 1.0, np.abs(u))
        room = self.problem.upper[0] - self.problem.lower[0]
        shares = _BESIDE * np.random.default_rng(0).uniform(1, 2, len(u))
        return u - side * shares * np.minimum(size, room)

    def _effects_read(self, place: Place) -> list[int]:
        """Return the positions of the effects that one element reads."""
        name, index = place
        block = self.model.coordinates.blocks.get(name)
        if block is not None and block.identity:
            own = block.own_coordinates()[[index]]
            read = own[own != NO_COORDINATE]
        else:
            layout = self.model.layout([name])
            slopes = [self.gradients(layout, np.array([index]), u) for u in (None, self._beside)]
            read = np.flatnonzero(np.vstack(slopes).any(0))
        return np.setdiff1d(read, self._structure.common).tolist()

    def _effects_in_focus(self, places: Sequence[Place]) -> tuple[int, ...] | None:
        """Return the effects that some elements read; None if they are too many."""
        read: set[int] = set()
        for place in places:
            read.update(self._effects_read(place))
            if len(read) > _MOST_IN_FOCUS:
                return None
        return tuple(sorted(read))

    def can_focus(self, places: Sequence[Place]) -> bool:
        return self._effects_in_focus(places) is not None

    def focused(self, places: Sequence[Place]) -> Maximum:
        return self._focused_on(self._effects_in_focus(places))

    def foci(self, places: Sequence[Place]) -> Iterator[tuple[Maximum, Array]]:
        members: dict[tuple[int, ...] | None, list[int]] = {}
        for k, place in enumerate(places):
            members.setdefault(self._effects_in_focus([place]), []).append(k)
            if len(members) > _MOST_FOCI and not may_be_dense(self.u.size):
                raise InferenceError(
                    f"In a model this large, at most {_MOST_FOCI} effects are profiled at a time. "
                    'Name those that matter in var_names=, or use method="wald".'
                )
        for effects, own in members.items():
            yield self._focused_on(effects), np.array(own)

    def _focused_on(self, effects: tuple[int, ...] | None) -> Maximum:
        if effects is None:
            return self.dense(
                f"A profile or a test that involves more than {_MOST_IN_FOCUS} effects",
                'Use confint(method="wald"), or lr_test of two fits.',
            )
        common = self.solution.parts.common
        if common is None or self.support_edges.any():  # its cut-offs are simulated
            return self.dense("A profile or a test at an edge of the support", "Use fewer effects.")
        structure = self._structure
        kept = np.union1d(structure.common, np.array(effects, np.intp))
        likelihood = Concentrated(structure, kept, self.u[0])
        problem = Problem.of(likelihood)
        solution = solve(problem, self.u[:, kept]) if effects else common
        model = FocusedModel(self.model, likelihood, self.u[0])
        others = self.others[:, kept]
        return _FocusedMaximum(model, problem, solution, others, self.seed, whole=self)

    def dense(self, what: str, remedy: str) -> Maximum:
        solution = self.solution.dense(what, remedy)
        return Maximum(self.model, self.problem, solution, self.others, self.seed, self.reported)


@dataclass(frozen=True, eq=False)
class _FocusedMaximum(Maximum):
    """The maximum of a ``FocusedModel``. Elements are chosen as the ``whole`` one names them."""

    model: FocusedModel
    whole: SparseMaximum = field(kw_only=True)

    @property
    def kept(self) -> Array:
        return self.model.section.kept

    def select(self, var_names: VarNames = None) -> Selection:
        return self.whole.select(var_names)

    def selected_root(self, chosen: Selection, root: Array) -> Array:
        carried = self.whole.gradients(chosen.layout, chosen.positions)[:, self.kept] @ root
        return np.where((chosen.codes != OK)[:, None], np.nan, carried)
