"""Finds the design of what is integrated out under a flat prior: see ``FlatDesign``.

A *linear predictor* is a largest part of the likelihood's graph whose derivatives in those
latent variables, or in REML's coefficients, are constants. The derivatives are the design.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from pymc.distributions.distribution import support_point
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ppmle.algebra import views
from ppmle.algebra.arithmetic import number
from ppmle.algebra.derivatives import forward
from ppmle.algebra.node import Node, constant, symbol, walk
from ppmle.algebra.program import evaluate
from ppmle.core.flat_design import FlatDesign
from ppmle.core.layout import consecutive_spans
from ppmle.core.likelihood import Array
from ppmle.errors import ModelError
from ppmle.reader.coordinates import TracedCoordinates
from ppmle.reader.pytensor_ops import SHAPE_OPS, op_name
from ppmle.reader.restricted.design import with_coefficients
from ppmle.reader.spec import Spec
from ppmle.reader.supports import natural_transform
from ppmle.reader.terms import constants
from ppmle.reader.tracing import Tracer

_FLAT_OPS = ("FlatRV", "HalfFlatRV")
# Log-odds are logs too, and PyMC writes some log links through them, as the negative binomial's.
_LOG_SCALES = ("Exp", "Sigmoid", "Softplus", "Softmax", "log", "logodds")
_MOST_NUMBERS = 20_000_000  # in a design that is formed whole: 160 MB
_SKETCHED_COLUMNS = 8  # random combinations of the columns, which stand in for a larger one
_DEPENDENT = 1e-10  # a singular value of the scaled design, relative to the first, that is zero
_ANY_VALUE = 0.5  # within most supports: where the derivatives are taken, if they are not constants


Coefficients = tuple[TracedCoordinates, Array]  # the coordinates, and marks on REML's coefficients


def flat_design(spec: Spec, coefficients: Coefficients | None = None) -> FlatDesign | None:
    """Return the design of a spec's flat-prior latents and ``coefficients``; None without any."""
    flat = _flat_sources(spec)
    if not flat and coefficients is None:
        return None
    graph = _Graph(spec, list(flat), coefficients)
    predictors, links = graph.linear_predictors()
    responses = [observed.values for observed in spec.observed]
    if len(predictors) == len(responses):
        predictors = list(map(_for_each_value, predictors, responses))
    is_linear = [node.size for node in predictors] == [y.size for y in responses]
    if not is_linear:
        # Rows and columns are then compared as they stand, which errs towards a refusal.
        predictors = [*predictors, *graph.arguments()]
    design = graph.derivatives(views.concat(predictors))
    if is_linear:
        probe = np.concatenate([y.ravel() for y in responses])
        counts = np.concatenate([_counts(o.frequencies, o.values) for o in spec.observed])
    else:
        probe = np.random.default_rng(0).standard_normal(len(design))
        counts = np.ones(len(design))
    rank, invariants = _invariants(design, probe, counts)
    rank += graph.coefficients.size - design.shape[1]
    names = tuple(dict.fromkeys([*flat.values(), *graph.parameters]))
    return FlatDesign(names, rank, " ".join(links), invariants)


def _for_each_value(predictor: Node, values: Array) -> Node:
    """Repeat a predictor that several rows share, as they do a lone intercept."""
    with suppress(ValueError):
        return views.broadcast(predictor, values.shape)
    return predictor


def _is_flat(x: TensorVariable) -> bool:
    return x.owner is not None and op_name(x.owner.op) in _FLAT_OPS and x is x.owner.outputs[-1]


def _flat_sources(spec: Spec) -> dict[TensorVariable, str]:
    """Return each flat draw, with the latent that it is or, as a random walk's start, is in."""
    named = {v.rv for v in (*spec.parameters, *spec.latents)} | {v.rv for v, _ in spec.fixed}
    found: dict[TensorVariable, str] = {}
    for latent in spec.latents:
        inner = [x for x in ancestors(latent.rv.owner.inputs, blockers=named) if x not in named]
        found |= {x: latent.name for x in (latent.rv, *inner) if _is_flat(x)}
    return found


class _Graph:
    """A spec's likelihood, with one symbol for all the flat draws.

    A latent variable is its centre plus a symbol, so that a term of its mean counts as the same
    term would among the data's.
    """

    def __init__(
        self, spec: Spec, flat: Sequence[TensorVariable], coefficients: Coefficients | None
    ) -> None:
        self._spec = spec
        self._trace = Tracer(constants(spec))
        known = self._trace.known
        known.update({v.rv: symbol(f"free {v.name}", v.shape) for v in spec.parameters})
        shapes = {str(k): self._trace.shape(rv) for k, rv in enumerate(flat)}
        spans = consecutive_spans({key: int(np.prod(shape)) for key, shape in shapes.items()})
        drawn = max((span.stop for span in spans.values()), default=0)
        further = 0 if coefficients is None else int(coefficients[1].sum())
        self.coefficients = symbol("flat", (drawn + further,))
        self.parameters: list[str] = []
        if coefficients is not None:
            own = views.take(self.coefficients, drawn + np.arange(further))
            self._add_parameters(*coefficients, own)
        self._step = symbol("flat step", self.coefficients.shape)
        for rv, shape, span in zip(flat, shapes.values(), spans.values()):
            known[rv] = views.take(self.coefficients, span.start + views.positions(shape))
        for latent in spec.latents:
            if latent.rv not in flat:
                noise = symbol(f"free {latent.name}", latent.shape)
                known[latent.rv] = noise + views.broadcast(self._centre(latent.rv), latent.shape)

    def _add_parameters(self, coordinates: TracedCoordinates, marks: Array, values: Node) -> None:
        """Write the parameters that hold coefficients in terms of their ``values``."""
        for variable in self._spec.parameters:
            if marks[coordinates.spans[variable.name]].any():
                declared = coordinates.values[variable.name]
                (node,) = with_coefficients([declared], coordinates.symbol, marks, values)
                self._trace.known[variable.rv] = node
                self.parameters.append(variable.name)

    def _centre(self, rv: TensorVariable) -> Node:
        """Return a latent's centre, or else the sum of its arguments that read a flat draw."""
        with suppress(NotImplementedError, ModelError):
            centre = self._trace(support_point(rv))
            if self._reads_flat(centre):
                return centre
        parts = [x for x in map(self._trace, _tensor_inputs(rv)) if self._reads_flat(x)]
        return sum((views.take(x, 0) for x in parts), constant(0.0))

    def _reads_flat(self, traced: object) -> bool:
        return isinstance(traced, Node) and self.coefficients.symbols <= traced.symbols

    def _derivative(self, node: Node) -> Node:
        return forward([number(node)], {self.coefficients: self._step})[0]

    def _roots(self) -> list[tuple[TensorVariable, str]]:
        """Return what the likelihood reads, each with a word for the scale that it is on."""
        roots = [(potential.rv, "") for potential in self._spec.potentials]
        for observed in self._spec.observed:
            roots += [(x, _scale_of(observed.rv)) for x in _tensor_inputs(observed.rv)]
        return roots

    def arguments(self) -> list[Node]:
        """Return the arguments of the data's distributions, and the Potentials, that they move."""
        found = []
        stack = [x for x, _ in self._roots()]
        while stack:
            x = stack.pop()
            if _is_unnamed_draw(x, self._trace):
                stack += _tensor_inputs(x)
            elif self._reads_flat(self._trace(x)):
                found.append(number(self._trace(x)))
        return found

    def linear_predictors(self) -> tuple[list[Node], list[str]]:
        """Return the distinct linear predictors, and the names of the functions that take them."""
        predictors: dict[Node, None] = {}
        links = set()
        seen = set()
        stack = self._roots()[::-1]
        while stack:
            x, link = stack.pop()
            if x in seen:
                continue
            seen.add(x)
            if _is_unnamed_draw(x, self._trace):  # as the distribution inside a Censored is
                stack += [(each, _scale_of(x)) for each in _tensor_inputs(x)]
                continue
            node = self._trace(x)
            if not self._reads_flat(node):
                continue
            derivative = self._derivative(node)
            if derivative.symbols == self._step.symbols:
                if derivative not in map(self._derivative, predictors):
                    predictors[node] = None
                links.add("log" if link in _LOG_SCALES else link)
            elif x.owner is not None and op_name(x.owner.op) not in SHAPE_OPS:
                function = op_name(getattr(x.owner.op, "scalar_op", x.owner.op))
                stack += [(each, function) for each in _tensor_inputs(x)]
        return list(predictors), sorted(links)

    def derivatives(self, node: Node) -> Array:
        """Return the Jacobian (size, k) of a flat expression in the k flat draws, or a sketch."""
        size = self.coefficients.size
        if node.size * size <= _MOST_NUMBERS:
            steps = np.eye(size)
        else:
            steps = np.random.default_rng(0).standard_normal((_SKETCHED_COLUMNS, size))
        derivative = self._derivative(node)
        symbols = [x for x in walk([derivative]) if x.op == "symbol"]
        values = {x: np.full(x.shape, _ANY_VALUE) for x in symbols} | {self._step: steps}
        columns = np.broadcast_to(evaluate([derivative], values)[0], (len(steps), node.size))
        return np.nan_to_num(columns.T, posinf=0.0, neginf=0.0)


def _tensor_inputs(x: TensorVariable) -> list[TensorVariable]:
    return [each for each in x.owner.inputs if isinstance(each, TensorVariable)]


def _is_unnamed_draw(x: TensorVariable, trace: Tracer) -> bool:
    is_draw = x.owner is not None and hasattr(x.owner.op, "ndim_supp")
    return is_draw and x not in trace.known


def _scale_of(rv: TensorVariable) -> str:
    """Name the scale of a distribution's location: a log-normal's is not a normal's."""
    return getattr(natural_transform(rv), "name", "identity")


def _counts(frequencies: Array, values: Array) -> Array:
    """Return how many times each of the values occurs."""
    return np.repeat(frequencies.ravel(), values.size // frequencies.size)


def _invariants(design: Array, probe: Array, counts: Array) -> tuple[int, Array]:
    """Return the rank; and log |X'X|, with moments of the leverages and of the fitted ``probe``."""
    root = np.sqrt(counts)
    weighted = design * root[:, None]
    norms = np.linalg.norm(weighted, axis=0)
    used = norms > 0
    basis, sizes, _ = np.linalg.svd(weighted[:, used] / norms[used], full_matrices=False)
    independent = sizes > _DEPENDENT * sizes.max(initial=0)
    basis = basis[:, independent]
    log_determinant = 2 * (np.log(sizes[independent]).sum() + np.log(norms[used]).sum())

    # The probe's ranks tell the rows apart as its values do, whatever their units or spread.
    present = counts > 0
    ranks = np.unique(probe[present], return_inverse=True)[1]
    scores = np.cos(1.0 + ranks) * root[present]
    scores /= np.linalg.norm(scores)
    leverages = (basis[present] ** 2).sum(1) / counts[present]
    figures = [
        log_determinant,
        np.log(counts[present] @ leverages**2),
        np.linalg.norm(scores @ basis[present]),
        np.linalg.norm(scores * np.sqrt(leverages)),
    ]
    return basis.shape[1], np.array(figures)
