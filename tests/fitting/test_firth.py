"""Firth's estimator, against closed forms, brglm2, and its own definition."""

import pickle

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import optimize, special, stats

import ppmle
from ppmle import InferenceError, InputError, PpmleWarning
from tests import cases

# Simulated, and rounded.
X = np.ravel(
    [
        [2.0, -2.6, 0.4, -0.6, -0.5, -0.2, -2.0, -0.2, -0.9, 3.3, 0.2, -0.4],
        [-0.3, -0.7, -1.1, -0.4, 0.5, -0.2, 1.0, -0.2, 0.0, 1.5, 0.5, -0.5],
    ]
)
DESIGN = np.column_stack([np.ones(24), X, np.arange(24) % 2])
COUNTS = np.array([10, 1, 1, 3, 2, 0, 0, 2, 1, 29, 2, 1, 3, 2, 1, 11, 3, 1, 6, 0, 2, 3, 3, 4])
SUCCESSES = np.array([0, 1, 0, 0, 0, 2, 0, 3, 0, 5, 0, 3, 0, 2, 0, 4, 0, 3, 0, 2, 0, 4, 0, 2])
CLASSES = np.array([0, 1, 1, 2, 2, 1, 2, 1, 2, 1, 0, 2, 1, 1, 1, 1, 1, 1, 0, 2, 2, 0, 1, 0])
AMOUNTS = np.ravel(
    [
        [3.18, 0.56, 2.45, 0.64, 0.51, 1.45, 0.39, 0.91, 0.42, 3.29, 0.62, 0.5],
        [0.49, 0.73, 0.63, 1.79, 1.22, 0.25, 0.35, 0.81, 0.85, 2.0, 0.97, 0.67],
    ]
)


def firth(declare, **options):
    with pm.Model() as model:
        declare()
    return ppmle.fit(model, estimator="firth", check=False, **options)


def flat(fit):
    return np.concatenate([array.values.ravel() for array in fit.estimates.values()])


def predictor():
    return DESIGN @ pm.Flat("b", shape=3)


def reference_model(name, response, covariates, inverse_link):
    data = cases.data(name)
    design = np.column_stack([np.ones(len(data)), data[covariates]])
    with pm.Model(coords={"term": ["intercept", *covariates]}) as model:
        beta = pm.Normal("beta", 0, 2, dims="term")
        pm.Bernoulli(response, inverse_link(design @ beta), observed=data[response])
    return model


@pytest.fixture(scope="module")
def separated():
    return reference_model("firth_endometrial", "HG", ["NV", "PI", "EH"], pm.math.sigmoid)


@pytest.fixture(scope="module")
def logit(separated):
    return ppmle.fit(separated, estimator="firth")


@pytest.fixture(scope="module")
def nodal():
    return reference_model("firth_probit_nodal", "r", ["stage", "xray", "acid"], pm.math.invprobit)


@pytest.fixture(scope="module")
def probit(nodal):
    return ppmle.fit(nodal, estimator="firth")


def test_separated_data_get_the_penalised_maximum_and_its_profile(logit):
    known = cases.expected("firth_endometrial")["firth"]
    assert logit.status == "ok"
    np.testing.assert_allclose(flat(logit), known["estimates"]["beta"], 1e-7)
    np.testing.assert_allclose(logit.se()["beta"], known["se"]["hessian"]["beta"], 1e-7)
    np.testing.assert_allclose(logit.confint(), known["profile95"]["beta"], 1e-6)
    assert logit.loglik == pytest.approx(known["loglik"], abs=1e-7)
    assert f"{known['penalised_loglik']:.3f}" in str(logit)
    assert "AIC" not in str(logit)
    assert logit.reference.agrees
    assert "not the adjustment" in logit.reference.message


def test_the_penalised_test_agrees_with_the_interval(logit):
    lower = cases.expected("firth_endometrial")["firth"]["profile95"]["beta"][1][0]
    assert ppmle.lr_test(logit, {"beta[NV]": lower}).pvalue == pytest.approx(0.05, abs=1e-6)


def test_the_remedy_for_separation_names_it(separated):
    with pytest.warns(PpmleWarning, match='estimator="firth"'):
        ppmle.fit(separated, check=False)


def test_a_probit_gets_the_root_and_no_profile(probit):
    known = cases.expected("firth_probit_nodal")["firth"]
    np.testing.assert_allclose(flat(probit), known["estimates"]["beta"], 1e-7)
    for kind in ("hessian", "expected"):
        np.testing.assert_allclose(probit.se(kind)["beta"], known["se"]["expected"]["beta"], 1e-7)
    assert probit.loglik == pytest.approx(known["loglik"], abs=1e-7)
    assert np.isfinite(probit.confint(method="wald")).all(axis=None)
    for analysis in (probit.confint, lambda: ppmle.lr_test(probit, "beta[acid]")):
        with pytest.raises(InferenceError, match='method="wald"'):
            analysis()


def _gamma_regression():
    mean = pt.exp(predictor())
    dispersion = pm.HalfFlat("dispersion")
    pm.Gamma("y", 1 / dispersion, 1 / (dispersion * mean), observed=AMOUNTS)


def _inverse_gaussian_regression():
    pm.Wald("y", pt.exp(predictor()), 1 / pm.HalfFlat("dispersion"), observed=AMOUNTS)


def _negative_binomial_regression():
    mean = pt.exp(predictor())
    pm.NegativeBinomial("y", mu=mean, alpha=1 / pm.HalfFlat("dispersion"), observed=COUNTS)


def _multinomial_regression():
    logits = DESIGN @ pm.Flat("b", shape=(2, 3)).T
    pm.Categorical("y", logit_p=pt.concatenate([np.zeros((24, 1)), logits], 1), observed=CLASSES)


# From brglm2 0.9, with type = "AS_mean": brglmFit, brnb and brmultinom.
BRGLM2 = {
    "separated probit": (
        lambda: pm.Bernoulli("y", pm.math.invprobit(predictor()), observed=X > 0),
        [-0.0087436762, 1.89408777, -1.27579756],
    ),
    "poisson": (
        lambda: pm.Poisson("y", pt.exp(predictor()), observed=COUNTS),
        [0.85438032, 0.656795864, 0.277924417],
    ),
    "separated binomial": (
        lambda: pm.Binomial("y", 6, logit_p=predictor(), observed=SUCCESSES),
        [-5.09186623, 0.539003878, 4.85896527],
    ),
    "gamma": (_gamma_regression, [-0.109732832, 0.398234264, 0.172376544, 0.26369421]),
    "inverse gaussian": (
        _inverse_gaussian_regression,
        [-0.153775905, 0.364785343, 0.250299147, 0.344580677],
    ),
    "negative binomial": (
        _negative_binomial_regression,
        [0.849045995, 0.625195517, 0.377425697, 0.332975427],
    ),
    "multinomial": (
        _multinomial_regression,
        [0.590145374, -0.536557911, 0.694380796, 0.281852256, -1.04859715, 0.0196823716],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BRGLM2)
def test_regressions_match_brglm2(name):
    declare, known = BRGLM2[name]
    np.testing.assert_allclose(flat(firth(declare)), known, 1e-6)


@pytest.mark.parametrize(("power", "lost"), [(2, 3.0), (1, 3.5)])
def test_the_bias_removed_is_that_of_the_declared_scale(power, lost):
    def declare():
        pm.Normal("y", predictor(), pm.HalfFlat("spread") ** (1 / power), observed=AMOUNTS)

    squares = np.linalg.lstsq(DESIGN, AMOUNTS)[1][0]
    assert flat(firth(declare))[-1] == pytest.approx((squares / (24 - lost)) ** (power / 2), 1e-7)


def test_an_unbiased_simplex_is_left_alone_though_its_coordinates_are_curved():
    fit = firth(lambda: pm.Multinomial("y", 20, pm.Dirichlet("p", np.ones(3)), observed=[3, 7, 10]))
    np.testing.assert_allclose(flat(fit), [0.15, 0.35, 0.5], 1e-6)


def test_a_covariance_matrix_gets_the_unbiased_divisor():
    rows = np.column_stack([X, AMOUNTS])

    def declare():
        a, b = pm.HalfFlat("variances", shape=2)
        c = pm.Flat("covariance")
        pm.MvNormal("y", pm.Flat("mu", shape=2), pt.stack([[a, c], [c, b]]), observed=rows)

    np.testing.assert_allclose(flat(firth(declare))[:3], np.cov(rows.T).flat[[0, 3, 1]], 1e-7)


@pytest.mark.parametrize("family", ["beta", "dirichlet"])
def test_canonical_shares_maximise_the_penalised_likelihood(family):
    share = AMOUNTS / (1 + AMOUNTS)

    def declare():
        a = pm.HalfFlat("a", shape=2)
        if family == "beta":
            pm.Beta("y", a[0], a[1], observed=share)
        else:
            pm.Dirichlet("y", a, observed=np.column_stack([share, 1 - share]))

    def loss(a):
        information = np.diag(special.polygamma(1, a)) - special.polygamma(1, a.sum())
        return -stats.beta.logpdf(share, *a).sum() - np.linalg.slogdet(information)[1] / 2

    known = optimize.minimize(loss, [4, 4], method="Nelder-Mead", tol=1e-10).x
    np.testing.assert_allclose(flat(firth(declare)), known, 1e-5)


def test_weights_and_fixed_values_are_those_of_the_model_they_stand_for():
    weights = 1 + np.arange(24) % 3

    def weibull(values):
        return lambda: pm.Weibull("y", pm.HalfFlat("k"), pm.HalfFlat("scale"), observed=values)

    repeated = firth(weibull(np.repeat(AMOUNTS, weights)))
    np.testing.assert_allclose(flat(firth(weibull(AMOUNTS), weights=weights)), flat(repeated), 1e-7)
    # With a shape of 1 it is an exponential, whose mean is already unbiased.
    held = firth(weibull(AMOUNTS), fixed={"k": 1})
    assert float(held.estimates["scale"]) == pytest.approx(AMOUNTS.mean(), 1e-7)


@pytest.mark.slow
def test_rows_with_no_formula_are_simulated():
    rows = np.column_stack([X, AMOUNTS])[:8]

    def declare():
        scale = pm.HalfFlat("variance") * np.eye(2)
        pm.MvStudentT("y", nu=1e6, mu=pm.Flat("mu", shape=2), scale=scale, observed=rows)

    fit = firth(declare)
    unbiased = rows.var(0, ddof=1).mean()
    assert abs(flat(fit)[0] - unbiased) < 0.03 * float(fit.se()["variance"])
    assert "simulated" in str(fit)


def test_an_estimate_with_no_root_inside_its_range_stays_on_the_edge():
    with pytest.warns(PpmleWarning, match="boundary"):
        fit = firth(lambda: pm.Poisson("y", pm.HalfFlat("mu"), observed=np.zeros(9)))
    assert flat(fit) == 0


@pytest.mark.slow
def test_a_repeated_column_is_unidentified_and_the_rest_are_right():
    def declare():
        beta = pm.Flat("b", shape=4)
        pm.Poisson("y", pt.exp(np.column_stack([DESIGN, X]) @ beta), observed=COUNTS)

    with pytest.warns(PpmleWarning, match="unidentified"):
        fit = firth(declare)
    a, b, c, d = flat(fit)
    np.testing.assert_allclose([a, b + d, c], BRGLM2["poisson"][1], 1e-6)
    assert list(fit.statuses) == ["ok", "unidentified", "ok", "unidentified"]


@pytest.mark.slow
def test_no_root_is_a_failure():
    # For one row the adjusted score of a rate is minus the value, whatever the rate.
    with pytest.warns(PpmleWarning, match="no root"):
        fit = firth(lambda: pm.Exponential("y", pm.HalfFlat("rate"), observed=[2.0]))
    assert fit.status == "failed"


def _grouped():
    effects = pm.Normal("effects", 0, pm.HalfFlat("tau"), shape=4)
    pm.Normal("y", effects[np.arange(24) % 4], 1, observed=X)


REFUSED = {
    "edge": lambda: pm.Pareto("y", pm.HalfFlat("a"), pm.HalfFlat("m"), observed=AMOUNTS),
    "integer": lambda: pm.Binomial("y", pm.DiscreteUniform("n", 0, 99), 0.3, observed=SUCCESSES),
    "kink": lambda: pm.Laplace("y", pm.Flat("mu"), 1, observed=AMOUNTS),
    "Potential": lambda: pm.Potential("likelihood", -((pm.Flat("mu") - X) ** 2)),
    "share latent": _grouped,
    "series": lambda: pm.GaussianRandomWalk(
        "y", sigma=pm.HalfFlat("sigma"), init_dist=pm.Normal.dist(), observed=X
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("cause", REFUSED)
def test_a_model_with_no_such_correction_is_refused(cause):
    with pytest.raises(InferenceError, match=cause):
        firth(REFUSED[cause], potentials="likelihood")


@pytest.mark.slow
def test_a_clip_that_never_acts_is_no_kink():
    def declare():
        pm.Binomial(
            "y",
            6,
            pt.clip(pm.math.sigmoid(predictor()), 1e-12, 1),
            observed=SUCCESSES[::-1] % 2 + 2,
        )

    def unclipped():
        pm.Binomial("y", 6, logit_p=predictor(), observed=SUCCESSES[::-1] % 2 + 2)

    np.testing.assert_allclose(flat(firth(declare)), flat(firth(unclipped)), 1e-6)


def test_what_needs_the_maximum_is_refused(probit, nodal):
    plain = ppmle.fit(nodal, check=False)
    for analysis in (
        lambda: probit.aic,
        lambda: ppmle.ic_table(probit, plain),
        lambda: ppmle.lr_test(plain, probit),
        lambda: ppmle.score_test(probit, "beta[acid]"),
    ):
        with pytest.raises(InferenceError, match="Firth"):
            analysis()
    with pytest.raises(InputError, match="Choose one"):
        ppmle.fit(nodal, estimator="firth", priors=True)
    with pytest.raises(InputError, match="firth"):
        ppmle.fit(nodal, estimator="frith")


@pytest.mark.slow
def test_a_fit_keeps_its_estimator_when_it_is_saved_or_pickled(
    logit, separated, probit, nodal, tmp_path
):
    path = tmp_path / "fit.nc"
    probit.save(path)
    assert str(ppmle.load(path)) == str(probit)
    np.testing.assert_allclose(
        ppmle.load(path, model=nodal).se("opg")["beta"], probit.se("opg")["beta"], 1e-6
    )
    logit.save(path)
    for copy in (ppmle.load(path, model=separated), pickle.loads(pickle.dumps(logit))):
        np.testing.assert_allclose(copy.confint("beta[NV]"), logit.confint("beta[NV]"), 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["parametric", "case"])
def test_the_bootstrap_refits_by_the_same_estimator(kind):
    # The log-odds is that of the counts with a half added, and is finite even for no success.
    fit = firth(lambda: pm.Bernoulli("y", logit_p=pm.Flat("a"), observed=np.arange(8) == 0))
    draws = fit.bootstrap(kind, replicates=99).estimates["a"].values
    successes = 9 * special.expit(draws) - 0.5
    np.testing.assert_allclose(successes, np.rint(successes), atol=1e-6)
    assert np.rint(successes).min() == 0


@pytest.mark.slow
def test_a_study_of_a_mixture_keeps_the_estimator_when_it_relabels():
    # The components are far apart, so the variance is that of a regression on their labels.
    with pm.Model() as model:
        sigma = pm.math.sqrt(pm.HalfFlat("variance"))
        pm.NormalMixture("y", [0.5, 0.5], pm.Flat("mu", shape=2), sigma, observed=X)
    truth = {"mu": [-20, 20], "variance": 1}
    study = ppmle.simulate(model, truth, replicates=20, estimators=["ml", "firth"], profiled=0)
    plain, adjusted = study.estimates["variance"].transpose("estimator", ...).values
    np.testing.assert_allclose(adjusted, plain * 24 / 22, 1e-5)
