"""Predictions of mixed models with their effects fitted, at zero or new."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import ppmle
from tests import cases
from tests.fitted_cases import quiet

pytestmark = pytest.mark.slow

Z = stats.norm.ppf(0.975)
DAYS = np.array([0, 4.5, 12])
NEW = {"x": np.array([0.0, 1.0])}
GROUP = np.arange(96) % 12
X, NOISE = np.random.default_rng(0).normal(size=(2, 96))
EFFECT, LEVEL = np.random.default_rng(1).normal(size=(2, 12))
COUNTS = np.random.default_rng(2).poisson(np.exp(0.5 + 0.3 * X + 0.8 * EFFECT[GROUP]))


def estimates(fit, *names):
    return [fit.estimates[name].to_numpy() for name in names]


def line():
    return pm.Flat("a") + pm.Flat("b") * pm.Data("x", X)


@pytest.fixture(scope="module")
def sleep():
    data = cases.data("lmm_sleepstudy")
    with pm.Model() as model:
        subject = pm.Data("subject", pd.factorize(data["subject"], sort=True)[0])
        days = pm.Data("days", data["days"].to_numpy(float))
        b = pm.Normal("b", pm.Flat("beta", shape=2), pm.HalfFlat("tau", shape=2), shape=(18, 2))
        mu = pm.Deterministic("mu", b[subject, 0] + b[subject, 1] * days)
        pm.Normal("y", mu, pm.HalfFlat("sigma"), observed=data["reaction"])
    return quiet(model)


# glmmTMB 1.1.5: predict(glmmTMB(reaction ~ days + (1 | subject) + (0 + days | subject)),
# se.fit = TRUE) for subjects 308, 335 and 372; then with re.form = NA; then VarCorr.
FITTED = np.c_[[253.259726, 250.054553, 404.602111], [12.52266294, 7.76191623, 20.11207783]]
ZERO = np.c_[[251.405129, 298.508022, 377.012843], [6.70766476, 8.59791095, 18.16293135]]
INTERCEPT_SD, SLOPE_SD, SIGMA = 24.1712206, 5.7994202, 25.5561343


@pytest.mark.parametrize(
    ("effects", "peer", "spread"),
    [
        ("fitted", FITTED, 0.0),
        ("zero", ZERO, 0.0),
        ("new", ZERO, np.hypot(INTERCEPT_SD, SLOPE_SD * DAYS)),
    ],
)
def test_a_linear_mixed_model_agrees_with_glmmtmb(sleep, effects, peer, spread):
    data = {"days": DAYS, "subject": [0, 8, 17]}
    table = sleep.predict(data, effects=effects)
    assert_allclose(table[["mean", "se"]], peer, 1e-4)
    reach = Z * np.sqrt(SIGMA**2 + spread**2 + peer[:, 1] ** 2)
    assert_allclose(table[["lower", "upper"]], np.c_[peer[:, 0] - reach, peer[:, 0] + reach], 1e-4)
    assert_allclose(sleep.predict(data, effects, var_name="mu")[["mean", "se"]], peer, 1e-4)
    exact = stats.norm.cdf(300, peer[:, 0], np.hypot(SIGMA, spread))
    assert_allclose(sleep.cdf(300, data, effects)["estimate"], exact, atol=1e-5)


@pytest.mark.parametrize("subject", [{}, {"subject": [99, -1, 18]}, {"subject": ["a", None, "c"]}])
def test_a_new_group_needs_no_valid_index(sleep, subject):
    rows = pd.DataFrame({"days": DAYS, "unused": "text"} | subject, list("pqr"))
    for effects in ("zero", "new"):
        table = sleep.predict(rows, effects)
        assert_allclose(table[["mean", "se"]], ZERO, 1e-4)
        assert list(table.index) == list("pqr")
    with pytest.raises(ppmle.InputError, match=r"subject|effects=\"new\""):
        sleep.predict(rows)


def test_bad_choices_of_effects_are_named(sleep):
    with pytest.raises(ppmle.InputError, match="negative"):
        sleep.predict({"days": [1.0], "subject": [-1]})
    with pytest.raises(ppmle.InputError, match="effects must be one of"):
        sleep.predict(effects="old")
    with pytest.raises(ppmle.InputError, match="'tau', which is neither"):
        sleep.predict(effects={"tau": "new"})


def test_a_contrast_keeps_the_covariance_of_its_two_sides(sleep):
    """A day's change is the slope: the population's, or one subject's own."""
    population = sleep.contrast({"days": [1]}, {"days": [0]}, "new").iloc[0]
    assert_allclose(population[["estimate", "se"]], [sleep.estimates.beta[1], sleep.se().beta[1]])
    own = sleep.contrast({"days": [5], "subject": [3]}, {"days": [4], "subject": [3]}).iloc[0]
    assert_allclose(own[["estimate", "se"]], sleep.conditional_modes().iloc[7][["mode", "se"]])


@pytest.mark.parametrize("family", ["normal", "student"])
def test_an_hsgps_interval_is_the_exact_predictive(family):
    """The oracle is a full Gaussian process. A Student of 1e6 degrees is normal, but simulated."""
    data = cases.data("gp_mcycle")
    times = data[["times"]].to_numpy()
    with pm.Model() as model:
        kernel = pm.HalfNormal("eta", 50) ** 2 * pm.gp.cov.ExpQuad(1, pm.Gamma("ell", 5, 1))
        f = pm.gp.HSGP(m=[35], c=1.6, cov_func=kernel).prior("f", pm.Data("times", times))
        sigma = pm.HalfNormal("sigma", 20)
        if family == "normal":
            pm.Normal("y", f, sigma, observed=data["accel"])
        else:
            pm.StudentT("y", 1e6, mu=f, sigma=sigma, observed=data["accel"])
    new = np.array([[20.0], [31.0], [55.0]])
    table = quiet(model, latent=["f_hsgp_coeffs"]).predict({"times": new})

    eta, ell, sigma = cases.expected("gp_mcycle")["estimates"].values()
    across = eta**2 * np.exp(-((new - times.T) ** 2) / (2 * ell**2))
    within = eta**2 * np.exp(-((times - times.T) ** 2) / (2 * ell**2)) + sigma**2 * np.eye(133)
    weights = np.linalg.solve(within, across.T).T
    sd = np.sqrt(eta**2 + sigma**2 - (weights * across).sum(1))
    exact = (weights @ data["accel"])[:, None] + Z * np.outer(sd, [-1, 1])
    # The widths are about 92. The oracle leaves out the uncertainty of eta, ell and sigma.
    assert_allclose(table[["lower", "upper"]], exact, atol=0.2 if family == "normal" else 0.7)


def test_a_new_groups_count_is_poisson_lognormal():
    """The index is a NumPy array, which the model cannot replace."""
    with pm.Model() as model:
        effect = pm.Normal("effect", 0, pm.HalfFlat("tau"), shape=12)
        rate = pm.Deterministic("rate", pt.exp(line() + effect[GROUP]))
        pm.Poisson("y", rate, observed=COUNTS)
    fit = quiet(model)
    tau, a, b = estimates(fit, "tau", "a", "b")
    mean = np.exp(a + b * NEW["x"] + tau**2 / 2)
    slopes = mean[:, None] * np.c_[[tau, tau], [1, 1], NEW["x"]]
    errors = np.sqrt(np.diag(slopes @ fit.cov().to_numpy() @ slopes.T))
    exact = np.c_[mean, errors, mean * np.exp(-Z * errors / mean)]
    for var_name in ("rate", "y"):
        table = fit.predict(NEW, "new", var_name=var_name)
        assert_allclose(table[["mean", "se", "mean_lower"]], exact, 1e-5)
    assert_allclose(fit.predict(NEW, "zero")["mean"], np.exp(a + b * NEW["x"]))

    def cdf(y, sd):
        def integrand(z):
            return stats.poisson.cdf(y, np.exp(a + sd * z)) * stats.norm.pdf(z)

        return integrate.quad(integrand, -10, 10)[0]

    assert fit.cdf(2.5, NEW, "new")["estimate"].iloc[0] == pytest.approx(cdf(2, tau), 1e-5)
    upper = table["upper"].iloc[0]
    sd = np.hypot(tau, fit.se()["a"].item())
    assert cdf(upper - 1, sd) < 0.976
    assert cdf(upper, sd) > 0.974


def test_a_new_gamma_frailty_gives_a_negative_binomial():
    with pm.Model() as model:
        size = pm.HalfFlat("size")
        frailty = pm.Gamma("frailty", size, size, shape=12)
        pm.Poisson("y", frailty[pm.Data("group", GROUP)] * pt.exp(line()), observed=COUNTS)
    fit = quiet(model)
    size, a, b = estimates(fit, "size", "a", "b")
    mean = np.exp(a + b * NEW["x"])
    new = fit.predict(NEW, "new")
    assert_allclose(new["mean"], mean, 1e-4)
    assert_allclose(new["se"], fit.predict(NEW, "zero")["se"], 1e-3)
    exact = stats.nbinom.cdf(2, size, size / (size + mean))
    assert_allclose(fit.cdf(2, NEW, "new")["estimate"], exact, 1e-4)


def test_a_mean_over_heavy_tailed_effects_does_not_exist():
    with pm.Model() as model:
        effect = pm.StudentT("effect", 4, mu=0, sigma=pm.HalfFlat("tau"), shape=12)
        pm.Poisson("y", pt.exp(line() + np.eye(12)[GROUP] @ effect), observed=COUNTS)
    table = quiet(model, quadrature=1).predict(NEW, "new")
    assert len(table) == 2
    assert table["mean"].isna().all()
    assert np.isfinite(table["upper"]).all()


def test_an_effect_for_each_row_follows_the_new_rows():
    with pm.Model() as model:
        log_rate = pm.Normal("log_rate", line(), pm.HalfFlat("tau"), shape=96)
        pm.Poisson("y", pt.exp(log_rate), observed=COUNTS)
    fit = quiet(model)
    tau, a, b = estimates(fit, "tau", "a", "b")
    assert_allclose(fit.predict(NEW, "new")["mean"], np.exp(a + b * NEW["x"] + tau**2 / 2), 1e-6)
    with pytest.raises(ppmle.InputError, match='effects="new"'):
        fit.predict(NEW)


def test_a_groups_own_covariate_needs_its_index():
    with pm.Model() as model:
        centre = pm.Flat("c") * pm.Data("level", LEVEL)
        effect = pm.Normal("effect", centre, pm.HalfFlat("tau"), shape=12)
        y = X + (EFFECT + LEVEL)[GROUP] + NOISE
        pm.Normal("y", line() + effect[pm.Data("group", GROUP)], pm.HalfFlat("sigma"), observed=y)
    fit = quiet(model)
    a, b, c = estimates(fit, "a", "b", "c")
    table = fit.predict(NEW | {"group": [1, 0], "level": [5.0, -2.0]}, "new")
    assert_allclose(table["mean"], a + b * NEW["x"] + c * np.array([-2, 5]))
    with pytest.raises(ppmle.InputError, match="group index is still needed"):
        fit.predict(NEW, "zero")


def test_a_new_group_shares_the_smooth():
    basis = np.cos(np.outer(X, np.arange(1, 6)))
    y = 2 * basis[:, 0] - basis[:, 2] + EFFECT[GROUP] + NOISE / 2
    with pm.Model() as model:
        weights = pm.Normal("weights", 0, pm.HalfFlat("roughness"), shape=5)
        effect = pm.Normal("effect", pm.Flat("a"), pm.HalfFlat("tau"), shape=12)
        pm.Normal("y", basis @ weights + effect[GROUP], pm.HalfFlat("sigma"), observed=y)
    fit = quiet(model)
    a, tau, sigma = estimates(fit, "a", "tau", "sigma")
    modes = fit.conditional_modes()["mode"].to_numpy()
    table = fit.predict(effects="new")
    assert_allclose(table["mean"], a + basis @ modes[:5])
    assert_allclose(table["upper"] - table["mean"], Z * np.sqrt(tau**2 + sigma**2 + table.se**2))
    assert_allclose(fit.predict(effects={"weights": "zero"})["mean"], modes[5:][GROUP])


def test_what_has_no_new_group_or_new_inputs_is_refused():
    with pm.Model() as model:
        walk = pm.GaussianRandomWalk(
            "walk", sigma=pm.HalfFlat("tau"), init_dist=pm.Normal.dist(), shape=30
        )
        pm.Normal("y", walk, 0.5, observed=NOISE[:30].cumsum())
    with pytest.raises(ppmle.InferenceError, match="forecast"):
        quiet(model).predict(effects="new")
    with pm.Model() as model:
        kernel = pm.HalfFlat("eta") ** 2 * pm.gp.cov.Matern32(1, 1.0)
        f = pm.gp.Latent(cov_func=kernel).prior("f", pm.Data("x", X[:15, None]))
        pm.Normal("y", f, 0.5, observed=np.sin(X[:15]))
    with pytest.raises(ppmle.InputError, match="inputs of a latent Gaussian process"):
        quiet(model, latent=["f_rotated_"]).predict({"x": X[15:30, None]})


def test_an_ill_determined_shape_does_not_swamp_the_interval():
    """With 58 degrees of freedom, give or take 380, the errors are about normal."""
    y = X + EFFECT[GROUP] + stats.t.ppf((stats.rankdata(NOISE) - 0.5) / 96, 8)
    with pm.Model() as model:
        effect = pm.Normal("effect", 0, pm.HalfFlat("tau"), shape=12)
        nu = pm.HalfFlat("nu")
        pm.StudentT("y", nu, mu=line() + effect[GROUP], sigma=pm.HalfFlat("sigma"), observed=y)
    fit = quiet(model, quadrature=1)
    tau, sigma, nu = estimates(fit, "tau", "sigma", "nu")
    (row,) = fit.predict({"x": [0.0]}, "new").itertuples()
    sd = np.sqrt(tau**2 + sigma**2 * nu / (nu - 2) + row.se**2)
    assert row.upper - row.lower == pytest.approx(2 * Z * sd, rel=0.04)


def test_more_than_5000_effects():
    """In a balanced layout with known variances, each group's prediction has a closed form."""
    rng = np.random.default_rng(3)
    group = np.repeat(np.arange(6000), 2)
    log_y = rng.normal(rng.normal(size=6000)[group])
    with pm.Model() as model:
        effect = pm.Normal("effect", pm.Flat("mu"), pm.HalfFlat("tau"), shape=6000)
        level = pm.Deterministic("level", effect[pm.Data("group", group)])
        pm.LogNormal("y", level, 1, observed=np.exp(log_y))
    fit = quiet(model, fixed={"tau": 1})
    shrunk = (log_y.mean() + log_y.reshape(-1, 2).sum(1)) / 3
    variance = 1 / 3 + 1.5 / 6000 / 9
    table = fit.predict(var_name="level")
    assert_allclose(table["mean"], shrunk[group], atol=1e-7)
    assert_allclose(table["se"], np.sqrt(variance))
    limits = np.log(fit.predict({"group": [5999, 0]})[["lower", "upper"]])
    exact = shrunk[[5999, 0], None] + Z * np.sqrt(1 + variance) * np.array([-1, 1])
    assert_allclose(limits, exact, atol=0.04)  # three times the Monte Carlo error


def test_crossed_effects_are_drawn_with_their_correlation():
    """A log-normal's limits are simulated; on the log scale they are the normal's exact ones."""
    second = np.random.default_rng(4).integers(0, 7, 96)
    log_y = X + EFFECT[GROUP] + LEVEL[second] + NOISE / 3

    def predictions(family, y):
        with pm.Model() as model:
            first = pm.Normal("first", 0, pm.HalfFlat("tau"), shape=12)[GROUP]
            other = pm.Normal("other", 0, pm.HalfFlat("omega"), shape=7)[second]
            family("y", line() + first + other, 1 / 3, observed=y)
        fit = quiet(model)
        return np.array([fit.predict(None, x)[["lower", "upper"]] for x in ("fitted", "new")])

    exact = predictions(pm.Normal, log_y)
    error = np.log(predictions(pm.LogNormal, np.exp(log_y))) - exact
    assert (np.abs(error) < 0.02 * np.diff(exact)).all()


@pytest.fixture(scope="module")
def occupancy():
    rng = np.random.default_rng(5)
    y = rng.binomial(1, 0.4 * rng.binomial(1, special.expit(X))[:, None], (96, 4))
    with pm.Model() as model:
        occupied = pm.Bernoulli("occupied", pm.Deterministic("psi", pt.sigmoid(line())), shape=96)
        pm.Deterministic("sites", occupied.sum())
        pm.Bernoulli("y", occupied[:, None] * pm.Uniform("p"), observed=y)
    return quiet(model), y


def test_occupancy_at_new_sites(occupancy):
    fit, _ = occupancy
    point = np.array(estimates(fit, "a", "b", "p"))

    def detection(v):
        return special.expit(v[0] + v[1] * NEW["x"]) * v[2]

    slopes = optimize.approx_fprime(point, detection)
    errors = np.sqrt(np.diag(slopes @ fit.cov().to_numpy()[:3, :3] @ slopes.T))
    assert_allclose(fit.predict(NEW)[["mean", "se"]], np.c_[detection(point), errors], 1e-5)
    assert_allclose(fit.predict(NEW, var_name="psi")["mean"], detection(point) / point[2])
    assert_allclose(fit.cdf(0, NEW)["estimate"], 1 - detection(point))
    change = fit.contrast({"x": [1]}, {"x": [0]})["estimate"]
    assert_allclose(change, np.diff(detection(point)))


def test_occupancy_at_the_surveyed_sites(occupancy):
    fit, y = occupancy
    a, b, p = estimates(fit, "a", "b", "p")
    psi = special.expit(a + b * X)
    missed = psi * (1 - p) ** 4
    given_data = np.where(y.any(1), 1.0, missed / (missed + 1 - psi))
    assert_allclose(fit.predict()["mean"], np.repeat(given_data * p, 4))
    assert_allclose(fit.predict(effects="new")["mean"], np.repeat(psi * p, 4))
    assert_allclose(fit.predict(var_name="sites")["mean"], given_data.sum())


def test_a_covariate_of_one_class_is_needed_for_new_rows():
    with pm.Model() as model:
        shift = pm.Flat("c") * pm.Data("w", LEVEL[GROUP] + 5)
        mean = line() + pt.switch(pm.Bernoulli("k", 0.5, shape=96), 0, shift)
        pm.Normal("y", mean, 1, observed=X + NOISE + (LEVEL[GROUP] + 5) * (GROUP % 2))
    fit = quiet(model, latent=["k"])
    a, b, c = estimates(fit, "a", "b", "c")
    assert_allclose(fit.predict(NEW | {"w": 4})["mean"], a + b * NEW["x"] + 2 * c)
    with pytest.raises(ppmle.InputError, match=r"None were given for \['w'\]"):
        fit.predict(NEW)


def test_the_states_of_a_chain_are_smoothed():
    y = NOISE[:30] + 2.0 * (np.arange(30) // 6 % 2)
    moves = np.array([[0.8, 0.2], [0.2, 0.8]])
    with pm.Model() as model:
        states = [pm.Bernoulli("s0", 0.5)]
        for t in range(1, 10):
            states.append(pm.Bernoulli(f"s{t}", 0.2 + 0.6 * states[-1]))
        pm.Normal("y", pm.Flat("shift") * pt.stack(states), 1, observed=y[:10])
    fit = quiet(model, latent=[state.name for state in states])

    def smoothed(shift):
        paths = np.indices([2] * 10).reshape(10, -1).T
        weights = moves[paths[:, :-1], paths[:, 1:]].prod(1)
        weights = weights * stats.norm.pdf(y[:10], shift * paths).prod(1)
        return shift * (weights @ paths) / weights.sum()

    (shift,) = estimates(fit, "shift")
    errors = np.abs(optimize.approx_fprime([shift], smoothed)[:, 0]) * fit.se()["shift"].item()
    assert_allclose(fit.predict()[["mean", "se"]], np.c_[smoothed(shift), errors], 1e-3, 1e-6)
