"""The primitives of linear algebra, on the matrices in the last two axes.

``ppmle.algebra.reductions`` and ``ppmle.algebra.triangles`` have their constructors. The rounding
rules rest on the backward stability of substitution and of the Cholesky factorisation: each is
exact for a matrix whose elements are off by a few roundings (Higham, Accuracy and Stability of
Numerical Algorithms, 2002, chapters 8 and 10). So they show what ill-conditioning costs.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from math import prod

import numpy as np
from scipy.linalg.blas import dtrsm

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.derivatives import jvp_from_vjp
from ppmle.algebra.node import Kernel, Node, constant, make
from ppmle.algebra.patterns import Pattern
from ppmle.algebra.primitives.common import (
    copy_by_copy,
    each_argument,
    first_argument,
    library_call,
    positive_if_all_are,
    unbounded,
)
from ppmle.algebra.primitives.primitive import ArrayPrimitive, Copies, Switch, Tangents, define
from ppmle.algebra.primitives.reducing import bilinear_rounding
from ppmle.algebra.reductions import matmul, total, total_to
from ppmle.algebra.triangles import cholesky, solve
from ppmle.algebra.views import positions, reshape, swap
from ppmle.core.likelihood import Array

# BLAS does about this many multiply-adds in the time that NumPy takes for one addition.
_BLAS_SPEEDUP = 4
# Up to this size a whole batch of systems is solved row by row; above it, matrix by matrix.
_SMALL_SYSTEM = 12
# Elements: a design whose squares take longer to store than to compute, and a block of one.
_LARGE_DESIGN = 4_000_000
_BLOCK_SIZE = 40_000

_square = partial(apply, "square")


# matmul(a, b), whose arguments have the rank of the result


def batched_matmul(a: Array, b: Array) -> Array:
    """Multiply matrices, as one large product where a single matrix meets a batch of them."""
    if a.ndim == 2 and b.ndim > 2 and b.shape[-1] == 1:
        return (b.reshape(-1, b.shape[-2]) @ a.T).reshape((*b.shape[:-2], len(a), 1))
    if b.ndim == 2 and a.ndim > 2:
        return (a.reshape(-1, len(b)) @ b).reshape((*a.shape[:-1], b.shape[1]))
    return a @ b


def _matmul_jvp(node: Node, tangents: Tangents) -> Node:
    a, b = node.args
    return matmul(tangents.of(a), b) + matmul(a, tangents.of(b))


def _matmul_vjp(node: Node, position: int, weight: Node) -> Node:
    a, b = node.args
    if position == 0:
        return total_to(matmul(weight, swap(b)), a.shape)
    return total_to(matmul(swap(a), weight), b.shape)


def _matmul_stack(node: Node, copies: Copies) -> Node:
    """Make one large product, if a single matrix meets every copy of the other."""
    a, b = node.args
    many_a, many_b = copies.stacked
    rows, inner = a.shape[-2:]
    columns = b.shape[-1]
    if many_a is not None and many_b is None and b.size == inner * columns:
        all_rows = reshape(many_a, (many_a.size // inner, inner))
        product = matmul(all_rows, reshape(b, (inner, columns)))
    elif many_b is not None and many_a is None and a.size == rows * inner:
        all_columns = reshape(swap(many_b), (many_b.size // inner, inner))
        transposed = matmul(all_columns, swap(reshape(a, (rows, inner))))
        product = swap(reshape(transposed, (copies.count, *node.shape[:-2], columns, rows)))
    else:
        product = matmul(copies.aligned(0), copies.aligned(1))
    return reshape(product, (copies.count, *node.shape))


def _matmul_rounding(node: Node, variances: Sequence[Node]) -> Node:
    """As for any sum of products, but without storing the squares of a very large design."""
    a, b = node.args
    if a.op != "constant" or a.ndim != 2 or a.size < _LARGE_DESIGN or variances[0].number != 0:
        return bilinear_rounding(matmul, node, variances)
    return make("opaque", [a, _square(b) + variances[1]], node.shape, _squares_times)


def _squares_times(a: Array, b: Array) -> Array:
    length = max(_BLOCK_SIZE // a.shape[1], 1)
    blocks = [a[first : first + length] for first in range(0, len(a), length)]
    return np.concatenate([batched_matmul(np.square(block), b) for block in blocks], -2)


def _matmul_sparsity(node: Node, position: int, pattern: Pattern) -> Pattern:
    other = node.args[1 - position]
    is_one_matrix = other.size == prod(other.shape[-2:])
    if other.op != "constant" or other.attr.all() or not is_one_matrix:
        return pattern.reduced([-1 if position == 0 else -2])
    # A constant matrix with zeros, such as the indicators of a factor.
    rows, columns = np.nonzero(other.value.reshape(other.shape[-2:]))
    targets = positions(node.shape)
    if position == 0:
        return pattern.gathered(pattern.index[..., rows], targets[..., columns], node.shape)
    return pattern.gathered(pattern.index[..., columns, :], targets[..., rows, :], node.shape)


define(
    ArrayPrimitive(
        name="matmul",
        kernel=lambda node: batched_matmul,
        absorbing_kernel=lambda node: batched_matmul,  # BLAS has no such product
        cost=lambda node: node.size * max(node.args[0].shape[-1] / _BLAS_SPEEDUP, 1),
        rebuild=lambda node, a, b: matmul(a, b),
        jvp=_matmul_jvp,
        vjp=each_argument(_matmul_vjp),
        stack=_matmul_stack,
        interval=positive_if_all_are,
        rounding=_matmul_rounding,
        exact=False,
        magnifies=False,
        sparsity=_matmul_sparsity,
        switch=Switch.NONE,
        indices=(),
        view=False,
    )
)


# solve(a, b), whose attribute says whether the triangle of a that is read is the lower one


def _solve_kernel(node: Node) -> Kernel:
    is_small = node.args[0].shape[-1] <= _SMALL_SYSTEM
    return partial(_solve_by_rows if is_small else _solve_by_matrices, lower=node.attr)


def _solve_by_rows(a: Array, b: Array, *, lower: bool) -> Array:
    """Substitute row by row, in the whole batch at once."""
    size = a.shape[-1]
    rows: dict[int, Array] = {}
    for i in range(size) if lower else reversed(range(size)):
        row = b[..., i, :]
        for j, known in rows.items():
            row = row - a[..., i, j, None] * known
        rows[i] = row / a[..., i, i, None]
    return np.stack([rows[i] for i in range(size)], -2)


def _solve_by_matrices(a: Array, b: Array, *, lower: bool) -> Array:
    """Call BLAS once for each matrix, with all its right-hand sides; NaN if it is singular."""
    a = a.reshape((1,) * (b.ndim - a.ndim) + a.shape)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    size, columns = b.shape[-2:]
    # Each matrix's right-hand sides are brought together, as the rows of one block to overwrite.
    own = [axis for axis in range(len(batch)) if a.shape[axis] != 1]
    shared = [axis for axis in range(len(batch)) if a.shape[axis] == 1]
    order = [*own, *shared, len(batch) + 1, len(batch)]
    x = np.array(np.broadcast_to(b, (*batch, size, columns)).transpose(order), float, order="C")
    matrices = a.reshape(-1, size, size)
    if x.size:
        blocks = x.reshape(len(matrices), -1, size)
        for matrix, block in zip(matrices, blocks):
            block[...] = dtrsm(1.0, matrix, block.T, lower=lower, overwrite_b=True).T
        blocks[(matrices.diagonal(0, 1, 2) == 0).any(-1)] = np.nan
    return x.transpose(np.argsort(order))


def _triangle(size: int, *, lower: bool) -> Array:
    return np.tri(size) if lower else np.tri(size).T


def _inverse(a: Node, *, lower: bool) -> Node:
    return solve(a, constant(np.eye(a.shape[-1])), lower=lower)


def _solve_vjp(node: Node, position: int, weight: Node) -> Node:
    a, b = node.args
    lower = node.attr
    in_b = solve(swap(a), weight, lower=not lower)
    if position == 1:
        return total_to(in_b, b.shape)
    return total_to(matmul(in_b, swap(node)), a.shape) * -_triangle(a.shape[-1], lower=lower)


def _solve_rounding(node: Node, variances: Sequence[Node]) -> Node:
    """Apply δx = A⁻¹ (δb - δA x), with one more rounding in each element of A."""
    a = node.args[0]
    lower = node.attr
    a_variance, b_variance = variances
    a_variance = apply("times", _triangle(a.shape[-1], lower=lower), a_variance + _square(a))
    residual_variance = b_variance + matmul(a_variance, _square(node))
    return matmul(_square(_inverse(a, lower=lower)), residual_variance)


def _solve_sparsity(node: Node, position: int, pattern: Pattern) -> Pattern:
    """A column of the solution depends on the whole matrix, and on its own right-hand side."""
    return pattern.reduced([-2, -1] if position == 0 else [-2])


define(
    ArrayPrimitive(
        name="solve",
        kernel=_solve_kernel,
        absorbing_kernel=_solve_kernel,
        cost=library_call,
        rebuild=lambda node, a, b: solve(a, b, lower=node.attr),
        jvp=jvp_from_vjp,
        vjp=each_argument(_solve_vjp),
        stack=copy_by_copy,
        interval=unbounded,
        rounding=_solve_rounding,
        exact=False,
        magnifies=True,
        sparsity=_solve_sparsity,
        switch=Switch.NONE,
        indices=(),
        view=False,
    )
)


# cholesky(a), which reads the lower triangle of a


def _factorise(a: Array) -> Array:
    with suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(a)
    # Some member of the batch is not positive definite, and only it should be NaN.
    factors = np.full(a.shape, np.nan)
    for k in np.ndindex(a.shape[:-2]):
        with suppress(np.linalg.LinAlgError):
            factors[k] = np.linalg.cholesky(a[k])
    return factors


def _half_triangle(size: int) -> Array:
    """Return the mask of Murray's Φ, which keeps the lower triangle and halves the diagonal."""
    return np.tri(size) - np.eye(size) / 2


def _cholesky_vjp(node: Node, weight: Node) -> Node:
    """Murray, Differentiation of the Cholesky decomposition (2016), equation 9."""
    size = node.shape[-1]
    half = _half_triangle(size)
    upper = swap(node)
    middle = matmul(upper, weight * np.tri(size)) * half
    sandwich = solve(upper, swap(solve(upper, middle, lower=False)), lower=False)
    return (sandwich + swap(sandwich)) * half


def _cholesky_rounding(node: Node, variances: Sequence[Node]) -> Node:
    """Apply δL = L Φ(L⁻¹ δA L⁻ᵀ), with one more rounding in each element of A.

    The errors in L are strongly correlated, and largely cancel in whatever is solved with it. The
    analysis treats them as independent from here on, so only the diagonal of the first factor L
    is kept. That gives the right size both for diag(L) and for L⁻¹ δL, which are what a density
    uses.
    """
    size = node.shape[-1]
    read = apply("times", np.tri(size), variances[0] + _square(node.args[0]))
    a_variance = read + swap(read)
    inverse_squared = _square(_inverse(node, lower=True))
    whitened = matmul(matmul(inverse_squared, a_variance), swap(inverse_squared))
    diagonal = total(node * np.eye(size), [-1])
    return _square(diagonal * _half_triangle(size)) * whitened


define(
    ArrayPrimitive(
        name="cholesky",
        kernel=lambda node: _factorise,
        absorbing_kernel=lambda node: _factorise,
        cost=library_call,
        rebuild=lambda node, a: cholesky(a),
        jvp=jvp_from_vjp,
        vjp=first_argument(_cholesky_vjp),
        stack=copy_by_copy,
        interval=unbounded,
        rounding=_cholesky_rounding,
        exact=False,
        magnifies=True,
        sparsity=lambda node, _, pattern: pattern.reduced([-2, -1]),
        switch=Switch.NONE,
        indices=(),
        view=False,
    )
)
