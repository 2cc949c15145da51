"""Small models with effects, and ways to fit them by either path."""

import warnings
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import ppmle
from ppmle.core import sizes
from ppmle.fitting.sparse import search

GROUPS = 40
ROWS_EACH = 6
LEVELS = 32  # of the second factor: enough for its levels to be effects too


@dataclass(frozen=True)
class Panel:
    model: pm.Model
    y: np.ndarray
    x: np.ndarray
    group: np.ndarray
    design: np.ndarray  # with a column for each element of the mean's parameters, in their order


def panel(family, *terms, groups=GROUPS, seed=0, unit=1.0):
    """Return ``alpha[group] + beta x`` with some further terms."""
    rng = np.random.default_rng(seed)
    n = groups * ROWS_EACH
    group = np.repeat(np.arange(groups), ROWS_EACH)
    effects = rng.normal(size=groups)
    x = rng.normal(size=n) + effects[group] / 2
    z = rng.normal(size=n)
    level = rng.permutation(n) % LEVELS
    year = np.arange(n) % ROWS_EACH
    eta = effects[group] + x / 2
    count = groups + 2 * ("empty" in terms)
    with pm.Model() as model:
        mu = pm.Flat("alpha", shape=count)[pm.Data("group", group)]
        mu += pm.Flat("beta") * pm.Data("x", x)
        columns = [np.eye(count)[group], x[:, None]]
        common = {"intercept": np.ones(n), "invariant": effects[group], "uncentred": 2000 + z}
        for name in [term for term in terms if term in common]:
            mu += pm.Flat(name) * common[name]
            columns.append(common[name][:, None])
        slopes = {"slope": z, "dummy": 1.0 * (z > 0.5), "trend": 2000.0 + year, "stamp": 1e7 + year}
        for name in [term for term in terms if term in slopes]:
            mu += pm.Flat(name, shape=groups)[group] * slopes[name]
            columns.append(np.eye(groups)[group] * slopes[name][:, None])
        if "years" in terms:
            mu += pm.Flat("years", shape=ROWS_EACH)[year]
            columns.append(np.eye(ROWS_EACH)[year])
        if "crossed" in terms:
            mu += pm.Flat("crossed", shape=LEVELS)[level]
            columns.append(np.eye(LEVELS)[level])
        if "contrasts" in terms:
            mu += pt.concatenate([[0.0], pm.Flat("contrasts", shape=LEVELS - 1)])[level]
            columns.append(np.eye(LEVELS)[level][:, 1:])
        y = _observe(family, mu, eta, group, rng, unit)
    return Panel(model, y, x, group, np.hstack(columns))


def _observe(family, mu, eta, group, rng, unit):
    n = len(eta)
    groups = int(group.max()) + 1
    if family == "poisson":
        y = rng.poisson(np.exp(eta - 1))
        pm.Poisson("y", pt.exp(mu), observed=y)
    elif family == "logistic":
        y = 1 * (rng.logistic(size=n) < 1.5 * eta)
        pm.Bernoulli("y", logit_p=mu, observed=y)
    elif family in ("negative binomial", "dispersions"):
        y = rng.poisson(np.exp(eta + 2) * rng.gamma(3, 1 / 3, n))
        k = pm.HalfFlat("k", shape=groups)[group] if family == "dispersions" else pm.HalfFlat("k")
        pm.NegativeBinomial("y", mu=pt.exp(mu), alpha=k, observed=y)
    else:
        y = unit * (eta + rng.normal(size=n))
        is_by_group = family == "scales"
        sigma = pm.HalfFlat("sigma", shape=groups)[group] if is_by_group else pm.HalfFlat("sigma")
        pm.Normal("y", mu, sigma, observed=y)
    return y


def quiet_fit(model, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ppmle.PpmleWarning)
        return ppmle.fit(model, **options)


def as_if_large(patch, most_dense=20):
    """Lower both thresholds, so that a small model can be fitted only through its effects."""
    patch.setattr(search, "FEWEST_EFFECTS", 10)
    patch.setattr(sizes, "MOST_DENSE", most_dense)


def sparse_fit(model, **options):
    with pytest.MonkeyPatch.context() as patch:
        as_if_large(patch)
        return quiet_fit(model, **options)


def elements(fit):
    """Return every reported element's estimate and standard error."""
    return fit.summary(draws=2)[["estimate", "se"]]
