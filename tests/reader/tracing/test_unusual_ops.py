"""Rare Ops, rare uses of common ones, and Ops of the user's own."""

import re

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.graph.op import Op
from scipy import sparse, special

import ppmle

pytestmark = pytest.mark.filterwarnings("ignore:Status :ppmle.errors.PpmleWarning")


def _mean_model(mean, prior=lambda: pm.Flat("a")):
    """A model of four rows, whose average is 3 with a standard error of 1/2."""
    with pm.Model() as model:
        pm.Normal("y", mean(prior()), 1, observed=[2.4, 3.6, 2.9, 3.1])
    return model


def test_logsumexp_of_very_negative_values():
    with pm.Model() as model:
        pm.Potential("p", pt.logsumexp(-1000 - (pm.Flat("mu") - np.array([0.0, 1.0])) ** 2))
    fit = ppmle.fit(model)
    # Closed form: symmetric about 1/2, where the second derivative is -2 + 1.
    assert_allclose([fit.estimates["mu"], fit.se()["mu"]], [0.5, 1], rtol=1e-5)
    assert_allclose(fit.loglik, -1000.25 + np.log(2), atol=1e-6)
    assert fit.status == "ok"


def test_product_with_a_factor_of_zero():
    with pm.Model() as model:
        p = pm.Normal("p", shape=2)
        pm.Deterministic("product", p.prod())
        pm.Normal("y", p, 1, observed=[[-1.0, 2.0], [1.0, 4.0]])
    # The delta method at p = (0, 3), where each element has the variance 1/2.
    assert_allclose(ppmle.fit(model).se()["product"], 3 / np.sqrt(2), rtol=1e-5)

    with pm.Model() as model:
        p = pm.Normal("p", shape=2)
        pm.Normal("y", pt.stack([p[1], p.prod()]), 1, observed=[3.0, 6.0])
    # By hand: the residuals are 0 and 6, and the product's gradient is (3, 0).
    assert_allclose(ppmle.fit(model).score_at({"p": [0.0, 3.0]})["p"], [18, 0], atol=1e-6)


def test_sorted_cutpoints():
    with pm.Model() as model:
        cuts = pm.Deterministic("cuts", pt.sort(pm.Normal("c", [-1, 1], 1)))
        pm.OrderedLogistic("y", 0, cuts, observed=np.repeat([0, 1, 2], [5, 9, 6]), compute_p=False)
    fit = ppmle.fit(model)
    # Closed forms: the logits of the cumulative shares, with the variance 1 / (n p (1 - p)).
    p = np.array([0.25, 0.7])
    assert_allclose(fit.estimates["cuts"], special.logit(p), rtol=1e-5)
    assert_allclose(fit.se()["cuts"], 1 / np.sqrt(20 * p * (1 - p)), rtol=1e-3)
    assert fit.status == "ok"


def test_own_op_named_like_one_of_pytensor():

    class Softmax(Op):
        itypes, otypes, axis = (pt.dvector,), (pt.dvector,), -1

        def perform(self, node, inputs, outputs):
            outputs[0][0] = special.softmax(inputs[0] / 5)

    with pm.Model() as model:
        p = Softmax()(pm.Flat("b") * np.arange(3.0))
        pm.Categorical("y", p=p, observed=np.repeat([0, 1, 2], [10, 20, 40]))
    # Closed form: each category is twice as common as the last, so exp(b / 5) = 2.
    assert_allclose(ppmle.fit(model).estimates["b"], 5 * np.log(2), rtol=1e-3)


@pytest.mark.slow
def test_op_from_graph_with_its_own_gradient():
    from pytensor.compile.builders import OpFromGraph

    a = pt.dscalar()
    low, high = pt.constant(0.0, dtype="float64"), pt.constant(8.0, dtype="float64")
    for _ in range(45):  # bisection for r^3 + r = a
        middle = (low + high) / 2
        over = middle**3 + middle > a
        low, high = pt.switch(over, low, middle), pt.switch(over, middle, high)
    keyword = "lop_overrides" if pytensor.__version__.startswith("2.") else "pullback"
    root = OpFromGraph([a], [low], **{keyword: lambda _, r, g: [g[0] / (3 * r[0] ** 2 + 1)]})
    model = _mean_model(root, lambda: pm.HalfNormal("a", 10))
    fit = ppmle.fit(model)
    # Closed form: a = 3^3 + 3, and the delta method gives (3 * 3^2 + 1) / 2.
    assert_allclose([fit.estimates["a"], fit.se()["a"]], [30, 14], rtol=5e-3)


@pytest.mark.slow
def test_matrix_exponential_with_complex_eigenvalues():
    counts = [[102, 62, 36], [43, 70, 87], [102, 43, 55]]
    with pm.Model() as model:
        first = pm.HalfNormal("a") * np.array([[-1.0, 1, 0], [0, 0, 0], [0, 0, 0]])
        others = pm.HalfNormal("b") * np.array([[0.0, 0, 0], [0, -1, 1], [1, 0, -1]])
        pm.Multinomial("y", 200, pt.linalg.expm(first + others), observed=counts)
    fit = ppmle.fit(model)
    # Nelder-Mead on scipy's multinomial and expm; Hessian by differences.
    assert_allclose([fit.estimates["a"], fit.estimates["b"]], [0.882522, 1.313672], rtol=1e-3)
    assert_allclose([fit.se()["a"], fit.se()["b"]], [0.089024, 0.100455], rtol=1e-2)
    assert fit.status == "ok"


@pytest.mark.slow
def test_hypergeometric_function_of_a_parameter():
    model = _mean_model(lambda a: pt.hyp2f1(a, 2.0, 2.0, 0.25), lambda: pm.HalfNormal("a"))
    # Closed form: 2F1(a, b; b; z) = (1 - z)^-a.
    assert_allclose(ppmle.fit(model).estimates["a"], np.log(3) / np.log(4 / 3), rtol=1e-3)


def test_sparse_matrix_transposed_in_the_graph():
    import pytensor.sparse as ps

    x, y = np.arange(6.0), np.array([1.2, 0.7, 3.1, 2.2, 3.9, 4.0])
    design = ps.as_sparse(sparse.csr_matrix([x, np.ones(6)])).T
    with pm.Model() as model:
        pm.Normal("y", ps.dot(design, pm.Flat("b", shape=2)), 1, observed=y)
    # Least squares, by NumPy.
    assert_allclose(ppmle.fit(model).estimates["b"], np.polyfit(x, y, 1), rtol=1e-4)


def test_increment_that_ignores_duplicates():
    model = _mean_model(
        lambda a: pt.inc_subtensor(pt.zeros(2)[[0, 0, 1]], a, ignore_duplicates=True)[0]
    )
    # As NumPy's v[[0, 0, 1]] += a, which adds a once; so a is the average.
    assert_allclose(ppmle.fit(model).estimates["a"], 3, rtol=1e-5)


def test_setting_at_repeated_indices_that_depend_on_a_parameter():

    def mean(a):
        index = (a * np.array([1e-9, 2e-9])).astype("int64")
        return pt.stack([a, a, a])[index].set(pt.stack([a, 2 * a]))[0]

    model = _mean_model(mean)
    # As NumPy's v[[0, 0]] = (a, 2 a), which leaves 2 a.
    assert_allclose(ppmle.fit(model).estimates["a"], 1.5, rtol=1e-5)


def test_dot_product_of_booleans():
    model = _mean_model(lambda a: a * pt.dot(a > -np.full(3, 1e9), a < np.full(3, 1e9)))
    # As NumPy's dot, which gives True; so a is the average.
    assert_allclose(ppmle.fit(model).estimates["a"], 3, rtol=1e-5)


def test_cast_to_a_narrow_integer():
    model = _mean_model(lambda k: k.astype("uint8"), lambda: pm.DiscreteUniform("k", 256, 265))
    # As NumPy's astype, which takes 259 to 3.
    assert_allclose(ppmle.fit(model).estimates["k"], 259)


def test_assertion_about_a_parameter():
    from pytensor.raise_op import Assert

    model = _mean_model(lambda a: Assert("a is at most 1")(a, a <= 1))
    # The likelihood rises all the way to the limit, as the average is 3.
    assert_allclose(ppmle.fit(model).estimates["a"], 1, atol=1e-4)


def test_integer_parameter_that_indexes_past_a_row():
    table = pt.as_tensor(np.array([[0.0, 1, 2], [3, 4, 5]]))
    model = _mean_model(lambda k: table[0, k], lambda: pm.DiscreteUniform("k", 0, 3))
    # Of the first row's values, 2 is the nearest to the average.
    assert_allclose(ppmle.fit(model).estimates["k"], 2)


def test_remainder_in_the_cross_check():
    t, y = np.arange(8.0), np.array([1.2, 2.7, 3.1, 2.2, 2.9, 3.0, 2.5, 3.4])
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("b") * (pm.Data("t", t) % 0.1), 1, observed=y)
    fit = ppmle.fit(model)
    # Least squares through the origin, on NumPy's remainder.
    assert_allclose(fit.estimates["b"], (t % 0.1) @ y / np.sum((t % 0.1) ** 2), rtol=1e-5)
    assert fit.reference.agrees, fit.reference.message


def test_name_with_a_suffix_that_stan_reserves():
    model = _mean_model(lambda a: a, lambda: pm.Flat("a_lupdf") + 0 * pm.Flat("b_lupmf"))
    code = re.sub(r"/\*.*?\*/|//[^\n]*", "", ppmle.export(model, "stan"), flags=re.DOTALL)
    # Stan keeps these endings for calls to unnormalised densities.
    assert not re.findall(r"\w+_lup[dm]f\b(?!\s*\()", code)


def test_complex_numbers_are_refused():
    with pytest.raises(ppmle.ModelError, match="The Op Add works on complex numbers"):
        ppmle.fit(_mean_model(lambda a: pt.abs(a + 2j)))


def test_a_parameter_may_not_choose_between_two_lengths():
    def mean(a):
        v = a * np.ones(3)
        return pytensor.ifelse(a > 0, v[: pytensor.shared(1)], v[: pytensor.shared(3)]).sum()

    with pytest.raises(ppmle.ModelError, match="differ in shape"):
        ppmle.fit(_mean_model(mean))


def test_an_op_with_no_python_implementation_is_named():
    class OnlyCompiled(Op):
        itypes = (pt.dscalar,)
        otypes = (pt.dscalar,)

        def perform(self, node, inputs, outputs):
            raise NotImplementedError

    with pytest.raises(ppmle.ModelError, match="OnlyCompiled"):
        ppmle.fit(_mean_model(OnlyCompiled()))
