"""A small model that stands for a large one: a few of its coordinates, and the rest at their best.

The profile of a quantity that reads only those coordinates is the same in both. So the analyses
that need a dense Hessian are run on the small one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppmle.core.coordinates import Coordinates, ParameterBlock
from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array, Likelihood, Point, Quantities
from ppmle.core.model import Model, ProfileTarget, Variables
from ppmle.core.observations import Observations
from ppmle.core.starts import StartScales
from ppmle.numerics.optimise.equalities import Linear
from ppmle.numerics.sparse.concentrated import Concentrated


def scales_at(scales: StartScales, kept: Array) -> StartScales:
    """Return the scales of some coordinates, given by their positions."""
    place = {j: k for k, j in enumerate(kept.tolist())}
    grids = [
        replace(
            grid,
            coordinate=place[grid.coordinate],
            width_powers=None if grid.width_powers is None else grid.width_powers[kept],
        )
        for grid in scales.grids
        if grid.coordinate in place
    ]
    return StartScales(
        common=scales.common,
        sizes=None if scales.sizes is None else scales.sizes[kept],
        locations={k: scales.locations[j] for j, k in place.items() if j in scales.locations},
        grids=tuple(grids),
    )


@dataclass(frozen=True)
class Section:
    """The points that differ from ``anchor`` (p,) only in the coordinates at ``kept``."""

    anchor: Array
    kept: Array

    def points(self, c: Array) -> Array:
        """Return whole points (..., p) for values (..., k) of those coordinates."""
        u = np.tile(self.anchor, (*c.shape[:-1], 1))
        u[..., self.kept] = c
        return u

    def steps(self, basis: Array) -> Array:
        """Return whole steps (..., p, m) for steps (..., k, m) in them."""
        whole = np.zeros((*basis.shape[:-2], len(self.anchor), basis.shape[-1]))
        whole[..., self.kept, :] = basis
        return whole

    def quantities(self, whole: Quantities, positions: Array | slice = np.s_[:]) -> Quantities:
        """Return some of the ``whole`` quantities, as functions of those coordinates alone."""
        if not isinstance(whole, Linear):
            return _OnSection(self, whole, positions)
        elsewhere = np.delete(whole.vector, self.kept) @ np.delete(self.anchor, self.kept)
        return Linear(whole.vector[self.kept], whole.offset + float(elsewhere))


@dataclass(frozen=True, eq=False)
class _OnSection:
    section: Section
    whole: Quantities
    positions: Array | slice

    def value(self, u: Array, data_index: Array) -> Array:
        return self.whole.value(self.section.points(u), data_index)[:, self.positions]

    def slopes(self, u: Array, data_index: Array, basis: Array) -> Array:
        section = self.section
        slopes = self.whole.slopes(section.points(u), data_index, section.steps(basis))
        return slopes[:, self.positions]


class _KeptCoordinates(Coordinates):
    """A variable that is kept whole is a parameter, and so is each kept element of any other.

    Attributes
    ----------
    elements
        For each of those elements, by its label: its variable and its flat index there.
    """

    def __init__(self, whole: Model, section: Section) -> None:
        self._whole = whole.coordinates
        self._section = section
        self.lower = self._whole.lower[section.kept]
        self.upper = self._whole.upper[section.kept]
        self.elements: dict[str, tuple[str, int]] = {}
        blocks = {}
        for name, block in self._whole.blocks.items():
            span = block.span
            first, last = np.searchsorted(section.kept, [span.start, span.stop]).tolist()
            if last - first == span.stop - span.start:
                blocks[name] = replace(block, span=slice(first, last))
                continue
            labels = whole.layout([name]).labels if last > first else []
            elements = block.elements
            for place in range(first, last):
                assert elements is not None  # only elements that are coordinates can be effects
                index = int(elements[section.kept[place] - span.start])
                blocks[labels[index]] = ParameterBlock(labels[index], (), slice(place, place + 1))
                self.elements[labels[index]] = (name, index)
        self.blocks = blocks

    def to_point(self, u: Array) -> Point:
        whole = self._whole.to_point(self._section.points(u))
        return {
            name: u[..., block.span.start] if name in self.elements else whole[name]
            for name, block in self.blocks.items()
        }

    def locate(self, point: Point) -> Array:
        name, block = next(iter(self.blocks.items()))
        batch = np.shape(point[name])[: np.ndim(point[name]) - len(block.shape)]
        whole = self._whole.to_point(np.tile(self._section.anchor, (*batch, 1)))
        whole |= {name: point[name] for name in self.blocks if name not in self.elements}
        u = self._whole.locate(whole)[..., self._section.kept]
        for label in self.elements:
            u[..., self.blocks[label].span.start] = point[label]
        return u


class FocusedModel(Model):
    """The model ``whole`` in the coordinates that its concentrated ``likelihood`` keeps.

    An element can be asked for as the whole model names it, if it reads no other coordinate.
    """

    def __init__(self, whole: Model, likelihood: Concentrated, anchor: Array) -> None:
        self._whole = whole
        self._likelihood = likelihood
        self.section = Section(anchor, likelihood.kept)

    @cached_property
    def coordinates(self) -> _KeptCoordinates:
        return _KeptCoordinates(self._whole, self.section)

    @cached_property
    def variables(self) -> Variables:
        blocks = self.coordinates.blocks
        every = self._whole.variables.fixed_elements
        held = {name: values for name, values in every.items() if name in blocks}
        return Variables(tuple(blocks), fixed_elements=held)

    @property
    def observations(self) -> tuple[Observations, ...]:
        return self._whole.observations

    @property
    def likelihood(self) -> Likelihood:
        return self._likelihood

    @cached_property
    def start_scales(self) -> StartScales:
        return scales_at(self._whole.start_scales, self.section.kept)

    def layout(self, names: Sequence[str]) -> Layout:
        layout = Layout({}, {}, {})
        for name in names:
            is_element = name in self.coordinates.elements
            own = Layout({name: ()}, {name: ()}, {}) if is_element else self._whole.layout([name])
            layout = layout.followed_by(own)
        return layout

    def quantities(self, names: Sequence[str]) -> Quantities:
        elements = self.coordinates.elements
        sources = list(dict.fromkeys(elements[x][0] if x in elements else x for x in names))
        positions = self._whole.layout(sources).select(names)
        return self.section.quantities(self._whole.quantities(sources), positions)

    def element(self, name: str, index: int) -> Quantities:
        place = self.coordinates.elements.get(name, (name, index))
        return self.section.quantities(self._whole.element(*place))

    def profile_target(self, name: str, index: int) -> ProfileTarget:
        target = self._whole.profile_target(*self.coordinates.elements.get(name, (name, index)))
        return replace(target, inner=self.section.quantities(target.inner))

    def first_guess(self, start: Point) -> Array:
        here = self.coordinates.to_point(self.section.anchor[self.section.kept])
        return self.coordinates.locate(here | start)
