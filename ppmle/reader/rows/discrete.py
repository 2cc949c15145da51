"""Averages the rows over the discrete latents that they read.

A row reads the elements of one independent group, so its distribution is a mixture over that
group's combinations. The weights are expressions, so that a prediction's error allows for theirs.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ppmle.algebra.arithmetic import apply, number, where
from ppmle.algebra.node import Node, constant
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.algebra.passes.stacking import stack
from ppmle.algebra.program import Program
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.reductions import logsumexp, matmul, total
from ppmle.algebra.views import positions, reshape, take
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError
from ppmle.reader.latent.summation import Summation
from ppmle.reader.latent.summing import GroupSummation, sum_out
from ppmle.reader.rows.effect_scope import DiscretePrior
from ppmle.reader.rows.linear_predictors import is_affine

_STEP = 1e-6  # relative to a parameter's size, for the slopes of a chain's probabilities
_LEAST_STEP = 1e-9
_LEAST_PROBABILITY = 1e-300
_BEYOND_ANY = 1e300


@dataclass(frozen=True)
class DiscreteMixture:
    """The distribution of the symbol ``k``.

    Attributes
    ----------
    choices
        The value of each element in each combination (K, m).
    log_weights
        The log-probability (K, groups) of each combination in each group.
    group
        The group of each element (m,).
    """

    k: Node
    choices: Array
    log_weights: Node
    group: Array

    @classmethod
    def of(
        cls, k: Node, summation: Summation, table: Node, at: dict[Node, Array]
    ) -> "DiscreteMixture":
        """Return the distribution that a summation's ``table`` gives.

        ``at`` has the estimate of each other symbol, the parameters' first.
        """
        if isinstance(summation, GroupSummation):
            return cls(k, summation.choices, table - logsumexp(table, [0]), summation.group)
        return cls(k, *_chain_marginals(summation, table, at), np.arange(k.size))

    @classmethod
    def of_prior(
        cls, prior: DiscretePrior, readers: list[Node], at: dict[Node, Array]
    ) -> "DiscreteMixture":
        """Return a prior, with the elements that any row of ``readers`` reads in one group."""
        k = prior.k
        sparsity = Sparsity(k)
        used = sparse.vstack([sparsity(x).used() for x in readers], "csr")
        firsts = used.indices[np.repeat(used.indptr[:-1], np.diff(used.indptr))]
        # A term that is always zero ties each pair. Unlike a flat prior, it reads every element.
        every = np.arange(k.size)
        pairs = take(k, np.r_[every, firsts]) + take(k, np.r_[every, used.indices])
        rows = [*prior.rows, where(apply("gt", pairs, _BEYOND_ANY), -np.inf, 0.0)]
        summation = sum_out(rows, k, prior.lower, prior.upper, "The discrete latents")
        return cls.of(k, summation, summation.table, at)

    def _by_combination(self, node: Node) -> tuple[Node, Node]:
        """Return the log-weights and the values (K, *node.shape) of an expression's elements."""
        reads = Sparsity(self.k)(node).matrix().tocoo()
        group = np.zeros(node.size, int)
        group[reads.row] = self.group[reads.col]
        if (group[reads.row] != self.group[reads.col]).any():
            raise InferenceError(
                "A row depends on several discrete latent values whose joint distribution is not "
                "known. Use conditional_modes(), or predict a Deterministic of one of them."
            )
        places = positions(self.log_weights.shape)[:, group].reshape(-1, *node.shape)
        return take(self.log_weights, places), self.at_each(number(node))

    def at_each(self, node: Node) -> Node:
        """Return an expression at each combination, along a new first axis."""
        return stack([node], {self.k: constant(self.choices)})[0]

    def mean(self, node: Node) -> Node:
        """Return the mean of an expression."""
        if not self.k.symbols <= node.symbols:
            return node
        if node is not self.k and is_affine(node, [self.k]):  # it may read any number of groups
            return substitute([node], {self.k: self.mean(self.k)})[0]
        log_weights, values = self._by_combination(node)
        terms = where(apply("gt", log_weights, -np.inf), apply("exp", log_weights) * values, 0.0)
        return reshape(total(terms, [0]), node.shape)

    def log_mean(self, log: Node) -> Node:
        """Return the logarithm of the mean of exp(``log``)."""
        if not self.k.symbols <= log.symbols:
            return log
        log_weights, logs = self._by_combination(log)
        terms = where(apply("gt", log_weights, -np.inf), log_weights + logs, -np.inf)
        return reshape(logsumexp(terms, [0]), log.shape)


def _chain_marginals(
    summation: Summation, table: Node, at: dict[Node, Array]
) -> tuple[Array, Node]:
    """Return each element's values, and their log-probabilities to first order in u."""
    if not table.symbols <= {x.attr for x in at}:
        raise InferenceError(
            'A chain of discrete latents cannot be averaged over new effects. Pass effects="zero".'
        )
    u = next(iter(at))
    estimate, *others = at.values()
    program = Program([table], list(at))

    def log_probabilities(point: Array) -> Array:
        marginals = summation.marginals(program(point, *others)[0])
        return np.log(np.maximum(marginals.probabilities, _LEAST_PROBABILITY))

    here = log_probabilities(estimate)
    slopes = np.zeros((here.size, u.size))
    for j, step in enumerate(np.maximum(_STEP * np.abs(estimate), _LEAST_STEP)):
        moved = log_probabilities(estimate + step * (np.arange(u.size) == j))
        slopes[:, j] = np.nan_to_num(moved - here).ravel() / step  # NaN is from beyond a bound
    change = matmul(constant(slopes), reshape(u - estimate, (u.size, 1)))
    linear = here + reshape(change, here.shape)
    values = summation.marginals(program(estimate, *others)[0]).values
    return values, linear - logsumexp(linear, [0])
