"""PyTensor's operations as neutral expressions, against NumPy."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.tensor.random.op import RandomVariable
from scipy import special

from ppmle.description import expressions as ex
from ppmle.description.expressions import Untranslatable
from ppmle.reader.describing.description import describe
from ppmle.reader.describing.tensors import Translator
from ppmle.reader.reading import read

A = np.random.default_rng(0).normal(size=(3, 4))
MASK = np.array([True, False, True, True])

# Each is written once, for both libraries: m is pytensor.tensor or numpy.
SHARED = {
    "negative indices": lambda m, a: a[[-1, 0, -2]][:, -3:],
    "steps": lambda m, a: a[::2, ::-1],
    "mask": lambda m, a: a[:, MASK],
    "outer indexing": lambda m, a: a[np.array([[0], [2]]), np.array([1, 3, 0])],
    "index and position": lambda m, a: a[1, [3, 3, 0]],
    "matrix of positions": lambda m, a: a[0][np.array([[0, 1], [3, 3]])],
    "new axes": lambda m, a: a[:, None, 1:3] * a[None, :, :2],
    "transposed reshape": lambda m, a: a.T.reshape((2, 6)),
    "join rows": lambda m, a: m.concatenate([a, 2 * a[:1]], axis=0),
    "stack in the middle": lambda m, a: m.stack([a, a**2], axis=1),
    "repeat": lambda m, a: m.repeat(a, 2, axis=1),
    "repeat unevenly": lambda m, a: m.repeat(a[0], np.array([1, 0, 2, 3])),
    "tile": lambda m, a: m.tile(a, (2, 1)),
    "roll": lambda m, a: m.roll(a, 1, axis=1),
    "diff": lambda m, a: m.diff(a, axis=0),
    "diagonal": lambda m, a: m.diag(m.diag(a @ a.T)),
    "triangle": lambda m, a: m.tril(a),
    "outer": lambda m, a: m.outer(a[0], a[:, 1]),
    "stacks of matrices": lambda m, a: a.reshape((2, 2, 3)) @ a.reshape((2, 3, 2)),
    "tensordot": lambda m, a: m.tensordot(a.reshape((2, 2, 3)), a, 1),
    "einsum": lambda m, a: m.einsum("ij,kj->ik", a, a),
    "moments": lambda m, a: a.mean(axis=0) + a.std() + a.var(axis=0),
    "sum over two axes": lambda m, a: a.reshape((2, 3, 2)).sum(axis=(0, 2)),
    "minimum": lambda m, a: a.min(axis=0),
    "cumulative down": lambda m, a: m.cumsum(a, axis=0) * m.cumprod(a, axis=1),
    "cumulative over all": lambda m, a: m.cumsum(a),
    "clip": lambda m, a: m.clip(a, -0.5, 0.25),
    "logic": lambda m, a: m.where((a > 0) & ~(a > 0.5) | (a < -1), a, 0.5),
    "truths as numbers": lambda m, a: a * ((a > 0) * 1.0 - (a > 0.5)),
    "remainders": lambda m, a: a % 0.25 + a // 0.5,
    "angles": lambda m, a: m.arctan2(a, 2.0) + m.arcsinh(a) + m.tanh(a),
    "norm": lambda m, a: m.linalg.norm(a, axis=1),
    "solve": lambda m, a: m.linalg.solve(a @ a.T, a),
    "cholesky": lambda m, a: m.linalg.cholesky(a @ a.T),
    "determinant": lambda m, a: m.linalg.det(a[:, :3]),
    "shape": lambda m, a: a[0] / a.shape[1] + m.arange(a.shape[1]),
}
# Each is a PyTensor function, with the value at A that SciPy gives.
PAIRED = {
    "softmax down": (lambda a: pt.special.softmax(a, axis=0), special.softmax(A, axis=0)),
    "softmax of all": (lambda a: pt.special.softmax(a, axis=None), special.softmax(A)),
    "log softmax": (lambda a: pt.special.log_softmax(a, axis=1), special.log_softmax(A, axis=1)),
    "logsumexp": (lambda a: pt.logsumexp(a, axis=1), special.logsumexp(A, 1)),
    "probit": (lambda a: pm.math.probit(pt.sigmoid(a)), special.ndtri(special.expit(A))),
}


def translated(function):
    """Translate a function of a matrix, and return its value at A."""
    variable = pt.dmatrix("a")
    symbol = ex.symbol("a", A.shape)
    result = Translator({variable: symbol}, {})(function(variable))
    value = ex.evaluate(result, {symbol: A})
    assert value.shape == result.shape
    return value


@pytest.mark.parametrize("name", SHARED)
def test_an_operation_means_what_it_does_in_numpy(name):
    found = translated(lambda a: SHARED[name](pt, a))
    np.testing.assert_allclose(found, SHARED[name](np, A), rtol=1e-12, strict=True)


@pytest.mark.parametrize("name", PAIRED)
def test_an_operation_means_what_it_does_in_scipy(name):
    function, expected = PAIRED[name]
    np.testing.assert_allclose(translated(function), expected, rtol=1e-12, strict=True)


@pytest.mark.parametrize(
    ("function", "part"),
    [(pt.sort, "operation SortOp"), (lambda a: a[a > 0], "depends on a parameter")],
)
def test_what_has_no_neutral_form_is_named(function, part):
    with pytest.raises(Untranslatable, match=part):
        translated(function)


def test_any_operation_on_data_alone_is_computed():
    found = translated(lambda a: a[0] + pt.sort(pt.as_tensor(A[1])))
    assert found == pytest.approx(A[0] + np.sort(A[1]))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_strangers_distribution_is_not_taken_for_one_of_the_same_name():
    class Other(RandomVariable):
        name = "gamma"
        signature = "(),()->()"
        dtype = "float64"

    with pm.Model() as model:
        model.register_rv(Other()(pm.HalfNormal("a"), 1.0, size=2), "y", observed=np.ones(2))
    with pytest.raises(Untranslatable, match="the distribution Other"):
        describe(read(model))


def test_latent_variables_are_named():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("u", 0, pm.HalfNormal("tau"), shape=2), observed=[1.0, 2.0])
    with pytest.raises(Untranslatable, match="the integral over the latent u"):
        describe(read(model))
