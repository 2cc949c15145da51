"""The latent variables given the data, at one value of the parameters.

They are taken as normal about their mode, with the inverse of the curvature there as their
covariance. The parameters' uncertainty is added by the delta method, with the mode following the
parameters (Kass and Steffey, JASA 84, 1989).
"""

from collections.abc import Sequence
from functools import cached_property, partial
from math import prod

import numpy as np
from scipy import sparse

from ppmle.algebra.arithmetic import number
from ppmle.algebra.derivatives import forward
from ppmle.algebra.evaluation import Data
from ppmle.algebra.intervals import limits
from ppmle.algebra.loops.recursion import fresh_symbol
from ppmle.algebra.node import Node, constant, make, symbol
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.algebra.program import Program, evaluate
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.reductions import matmul
from ppmle.algebra.views import flatten, scatter
from ppmle.core.abilities import RowModel
from ppmle.core.conditional import EffectChoice, Effects, NormalApproximation
from ppmle.core.likelihood import Array, Point, own_data
from ppmle.errors import InferenceError, ModelError
from ppmle.numerics.integration.elimination import Elimination, Factor, pairs
from ppmle.numerics.integration.expansion import Expansion
from ppmle.numerics.integration.marginal import MarginalLikelihood
from ppmle.reader.drawing.random_ops import STREAM
from ppmle.reader.latent.joint_terms import JointTerms
from ppmle.reader.latent.summation import Marginals
from ppmle.reader.rows.jacobians import sparse_jacobian
from ppmle.reader.spec import Variable
from ppmle.reader.terms import Known
from ppmle.reader.tracing import trace

_CROWDED = 32  # coordinates in one element, beyond which a solve is quicker than their pairs
_SOLVED_AT_ONCE = 4_000_000  # numbers in the right-hand sides of one solve
_MOST_FORECAST_EFFECTS = 5000  # their joint covariance is dense
_SYMMETRIC = {"SymmetricMode": True}  # with no pivoting, SuperLU's U is then DL'


class TracedConditional:
    """The ``LatentConditional`` of a PyMC model at the coordinates ``u`` (p,).

    The discrete latents are taken given the continuous ones' mode. ``marginal`` is None if there
    are only discrete ones.
    """

    def __init__(
        self, joint: JointTerms, marginal: MarginalLikelihood | None, data: Data, u: Array
    ) -> None:
        self._spec = joint.spec
        self._hierarchy = joint.hierarchy
        self._parameters = joint.u
        self._data = data
        self._u = u
        self.z = np.zeros(0)
        if marginal is not None:
            self._marginal = marginal
            self._structure = marginal.joint.structure
            self._modes = marginal.integrate(u[None], own_data())[0]
            found = np.isfinite(self._modes.laplace).all()
            self.z = np.where(found, self._modes.z[0], np.nan)

    def _values(self, z: Array) -> dict[Node, Array]:
        """Return the value of every symbol but the discrete latents'."""
        data = dict(zip(self._data.symbols, self._data[self._data.symbols]))
        return {self._parameters: self._u, self._hierarchy.z: z} | data

    # The discrete latents.

    @cached_property
    def _table(self) -> Array:
        assert self._hierarchy.summation is not None
        return evaluate([self._hierarchy.summation.table], self._values(self.z))[0]

    @cached_property
    def _marginals(self) -> Marginals:
        assert self._hierarchy.summation is not None
        return self._hierarchy.summation.marginals(self._table)

    @property
    def _discrete_mode(self) -> Array:
        return self._marginals.mode if self._hierarchy.discrete else np.zeros(0)

    def _discrete_effects(self, variable: Variable, mode: Array) -> Effects:
        _, choices, probabilities = self._marginals
        mean = (probabilities * choices).sum(0)
        variance = (probabilities * (choices - mean) ** 2).sum(0)
        at_mode = (probabilities * (choices == self._discrete_mode)).sum(0)
        place = self._hierarchy.places[variable.name].ravel()
        return Effects(mode, np.sqrt(variance[place]), np.full(len(mode), np.nan), at_mode[place])

    # Summaries.

    def effects(self, wanted: Sequence[str], root: Array) -> dict[str, Effects]:
        return {
            variable.name: self._effects_of(variable, flatten(number(node)), root)
            for variable, node in self._expressions(wanted).items()
        }

    def _expressions(self, wanted: Sequence[str]) -> dict[Variable, Node]:
        hierarchy = self._hierarchy
        found = {variable: hierarchy.known[variable.rv] for variable in self._spec.latents}
        latent_size = sum(prod(variable.shape) for variable in found)
        for variable in self._spec.deterministics:
            name = variable.name
            is_wanted = any(each == name or each.startswith(f"{name}[") for each in wanted)
            if not is_wanted and prod(variable.shape) > latent_size:
                continue
            try:
                node = trace(name, variable.rv, hierarchy.known)[0]
            except ModelError:  # it draws random numbers
                continue
            if node.symbols & (hierarchy.z.symbols | hierarchy.k.symbols):
                found[variable] = node
        return found

    @np.errstate(all="ignore")
    def _effects_of(self, variable: Variable, node: Node, root: Array) -> Effects:
        hierarchy = self._hierarchy
        mode = evaluate([node], self._values(self.z) | {hierarchy.k: self._discrete_mode})[0]
        if variable in hierarchy.discrete:
            return self._discrete_effects(variable, mode)
        if hierarchy.k.symbols <= node.symbols:  # a curvature says nothing of its spread
            return Effects(mode, np.full(len(mode), np.nan), np.full(len(mode), np.nan))
        variances = self._variances(node)
        added = (self._slopes(node, root) ** 2).sum(1) if root.size else 0.0
        least, greatest = self._range(variable, node)
        return Effects(mode, np.sqrt(variances), np.sqrt(variances + added), None, least, greatest)

    def _range(self, variable: Variable, node: Node) -> tuple[float, float]:
        """Return limits on an expression, whatever the latent variables are."""
        if variable.support.kind == "simplex":
            return 0.0, 1.0
        given = self._values(self.z)
        del given[self._hierarchy.z]
        (in_latents,) = substitute([node], {x: constant(value) for x, value in given.items()})
        return limits(in_latents, {})

    def _along(self, node: Node, du: Array, dz: Array) -> Array:
        """Return the derivatives (directions, size) of a flat expression."""
        hierarchy = self._hierarchy
        u_step = symbol("du", self._parameters.shape)
        z_step = symbol("dz", hierarchy.z.shape)
        derivative = forward([node], {self._parameters: u_step, hierarchy.z: z_step})
        values = self._values(self.z) | {hierarchy.k: self._discrete_mode, u_step: du, z_step: dz}
        moved = Program(derivative, list(values))(*values.values(), absorbing=True)[0]
        return np.broadcast_to(moved, (len(dz), node.size))

    def _slopes(self, node: Node, basis: Array) -> Array:
        """Return the derivatives (size, k) along ``basis`` (p, k), with the modes following."""
        return self._along(node, basis.T, self.following(basis).T).T

    def _variances(self, node: Node) -> Array:
        along = partial(self._along, node, np.zeros(len(self._u)))
        return self.variances(sparse_jacobian(self._hierarchy.sparsity(node), along))

    def variances(self, jacobian: sparse.csr_array) -> Array:
        """Return the diagonal of J A⁻¹ J'."""
        if not jacobian.nnz:
            return np.zeros(jacobian.shape[0])
        if np.diff(jacobian.indptr).max() > _CROWDED:
            return self._variances_by_solving(jacobian)
        return self._variances_by_selected_inverse(jacobian)

    def _variances_by_solving(self, jacobian: sparse.csr_array) -> Array:
        factor = Factor(self._structure.plan, self._modes.matrix)
        count = max(1, _SOLVED_AT_ONCE // len(self.z))
        variances = []
        for first in range(0, jacobian.shape[0], count):
            rows = jacobian[first : first + count].toarray()
            variances.append((rows * factor.solve(rows[:, None])[:, 0]).sum(1))
        return np.concatenate(variances)

    def _variances_by_selected_inverse(self, jacobian: sparse.csr_array) -> Array:
        """Widen A's pattern, so that its selected inverse holds every pair that a row reads."""
        size = len(self.z)

        def keys(a: Array, b: Array) -> Array:
            """Number the entries of a symmetric matrix: the diagonal first, then by row."""
            high = np.maximum(a, b).astype(np.int64)
            low = np.minimum(a, b)
            return np.where(high == low, low, size * (1 + high) + low)

        row_lengths = np.diff(jacobian.indptr)
        left, right = pairs(row_lengths)
        present = keys(self._structure.rows, self._structure.columns)
        wanted = keys(jacobian.indices[left], jacobian.indices[right])
        every = np.union1d(present, wanted)
        widened = np.zeros((1, len(every)))
        widened[:, np.searchsorted(every, present)] = self._modes.matrix
        plan = Elimination(size, *np.divmod(every[size:] - size, size))
        inverse = Factor(plan, widened).inverse()[0, np.searchsorted(every, wanted)]
        products = jacobian.data[left] * jacobian.data[right] * np.where(left == right, 1, 2)
        row = np.repeat(np.arange(len(row_lengths)), row_lengths)[left]
        return np.bincount(row, products * inverse, len(row_lengths))

    # For predictions.

    def row_model(self, effects: EffectChoice = "fitted") -> RowModel:
        from ppmle.reader.rows.effect_scope import FittedHierarchy
        from ppmle.reader.rows.latent_rows import LatentRowModel

        data = dict(zip(self._data.symbols, self._data[self._data.symbols]))
        fitted = FittedHierarchy(self._hierarchy, self._parameters, self._u, self.z, data)
        return LatentRowModel.of(fitted, effects)

    def following(self, basis: Array) -> Array:
        if not self.z.size or not basis.size:
            return np.zeros((len(self.z), basis.shape[1]))
        expansion = Expansion(self._marginal.joint, self._u[None], own_data(), self._modes, 1)
        return expansion.mode_tangents(basis[None]).d_mode[:, 0, 0].T

    @property
    def scales(self) -> Array:
        if not self.z.size:
            return self.z
        return 1 / np.sqrt(self._precision.diagonal())

    def steps(self, normals: Array) -> Array:
        """With A = P'LDL'P, the vector A⁻¹P'L√D e has the covariance A⁻¹."""
        from scipy.sparse.linalg import splu

        try:
            factors = splu(self._precision.tocsc(), "MMD_AT_PLUS_A", 0.0, options=_SYMMETRIC)
        except RuntimeError:  # there is no mode
            return np.full(normals.shape, np.nan)
        spread = factors.L @ (np.sqrt(factors.U.diagonal()) * normals).T
        return factors.solve(spread[factors.perm_r]).T

    # For forecasts.

    def latents(self) -> Known:
        """Return each latent as an expression in the symbols z and k alone."""
        hierarchy = self._hierarchy
        variables = self._spec.latents
        held = {x: constant(value) for x, value in self._values(self.z).items()}
        del held[hierarchy.z]
        nodes = substitute([hierarchy.known[variable.rv] for variable in variables], held)
        return {variable.rv: node for variable, node in zip(variables, nodes)}

    def drawn(self, node: Node) -> Node:
        """Put draws in the place of z and k, as functions of symbols for standard normal ones."""
        hierarchy = self._hierarchy
        draws = {}
        if hierarchy.z.symbols <= node.symbols:
            read = np.unique(hierarchy.sparsity(node).used().indices)
            if len(read) > _MOST_FORECAST_EFFECTS:
                raise InferenceError(
                    f"A forecast may depend on at most {_MOST_FORECAST_EFFECTS:,} latent values, "
                    f"not {len(read):,}. Declare the series itself, as with pm.GaussianRandomWalk."
                )
            units = np.zeros((len(read), 1, len(self.z)))
            units[np.arange(len(read)), 0, read] = 1.0
            covariance = Factor(self._structure.plan, self._modes.matrix).solve(units)[:, 0, read]
            steps = matmul(constant(np.linalg.cholesky(covariance)), fresh_symbol((len(read), 1)))
            draws[hierarchy.z] = self.z + scatter(steps, read[:, None], self.z.shape)
        if hierarchy.summation is not None and hierarchy.k.symbols <= node.symbols:
            read = np.unique(Sparsity(hierarchy.k)(node).used().indices)
            draw = partial(hierarchy.summation.draw, self._table, read)
            drawn = make("opaque", [STREAM], read.shape, lambda s: 1.0 * draw(s.rng, s.count))
            draws[hierarchy.k] = scatter(drawn, read, hierarchy.k.shape)
        return substitute([node], draws)[0]

    # For the cross-check.

    @cached_property
    def _precision(self) -> sparse.csr_array:
        structure = self._structure
        entries = self._modes.matrix[0] * structure.copies / 2
        half = sparse.csr_array((entries, (structure.rows, structure.columns)))
        return half + half.T

    def normal_approximation(self) -> NormalApproximation:
        structure = self._structure
        outside = self._marginal.rest.value(self._u[None], own_data())[0]
        laplace = float(outside + self._modes.laplace.sum())
        return NormalApproximation(self._precision, structure.group, structure.groups, laplace)

    @cached_property
    def _declared(self) -> Program:
        hierarchy = self._hierarchy
        values = [hierarchy.known[variable.rv] for variable in hierarchy.continuous]
        jacobians = [standard.jacobian for standard in hierarchy.forms.values()]
        return Program(values + jacobians, [hierarchy.k, *self._values(self.z)])

    def declared(self, z: Array, combination: int) -> tuple[Point, Point]:
        summation = self._hierarchy.summation
        choice = np.zeros(0) if summation is None else summation.choices[combination]
        found = self._declared(choice, *self._values(z).values())
        names = list(self._hierarchy.forms)
        return dict(zip(names, found)), dict(zip(names, found[len(names) :]))
