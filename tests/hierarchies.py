"""Hierarchical models that several test files share."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit

from tests import cases

SCHOOLS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def effects(name, scale, shape, centred=True, location=0.0):
    if centred:
        return pm.Normal(name, location, scale, shape=shape)
    return pm.Deterministic(name, location + scale * pm.Normal(f"{name}_z", shape=shape))


def normal_means(y, sigma, centred=True):
    with pm.Model() as model:
        u = effects("u", pm.HalfNormal("tau"), len(y), centred, pm.Normal("mu"))
        pm.Normal("y", u, sigma, observed=y)
    return model


def cbpp(centred=True):
    data = cases.data("glmm_cbpp")
    design = np.c_[np.ones(len(data)), data[["period2", "period3", "period4"]]]
    with pm.Model() as model:
        beta = pm.Normal("beta", shape=4)
        b = effects("b", pm.HalfNormal("tau"), 15, centred)
        eta = design @ beta + b[data["herd"].to_numpy() - 1]
        pm.Binomial("y", data["size"].to_numpy(), logit_p=eta, observed=data["incidence"])
    return model


def slopes(group, x, y, form="lkj", family="normal"):
    """Correlated intercepts and slopes, with the covariance declared in one of three ways."""
    shape = len(np.bincount(group)), 2
    with pm.Model() as model:
        beta = pm.Normal("beta", shape=2)
        if form == "cov":
            tau = pm.HalfNormal("tau", shape=2)
            rho = pm.Uniform("rho", -1, 1)
            cov = pt.outer(tau, tau) * (np.eye(2) + rho * (1 - np.eye(2)))
            b = pm.MvNormal("b", np.zeros(2), cov=cov, shape=shape)
        else:
            chol, corr, sds = pm.LKJCholeskyCov("L", n=2, eta=2, sd_dist=pm.HalfNormal.dist())
            pm.Deterministic("tau", sds)
            pm.Deterministic("rho", corr[0, 1])
            if form == "lkj":
                b = pm.MvNormal("b", np.zeros(2), chol=chol, shape=shape)
            else:
                b = pm.Deterministic("b", (chol @ pm.Normal("z", shape=shape[::-1])).T)
        eta = beta[0] + b[group, 0] + (beta[1] + b[group, 1]) * x
        if family == "normal":
            pm.Normal("y", eta, pm.HalfNormal("sigma"), observed=y)
        else:
            pm.Poisson("y", pt.exp(eta), observed=y)
    return model


def sleepstudy(form="lkj"):
    data = cases.data("lmm_sleepstudy")
    group = pd.factorize(data["subject"], sort=True)[0]
    return slopes(group, data["days"].to_numpy(), data["reaction"].to_numpy(), form)


def two_factors(first, second, family, seed=0):
    """Return a model with an intercept for each level of two factors, and its data."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=len(first))
    sizes = (len(np.bincount(first)), len(np.bincount(second)))
    eta = 0.3 + 0.5 * x + rng.normal(size=sizes[0])[first] + 0.7 * rng.normal(size=sizes[1])[second]
    y = rng.normal(eta) if family == "normal" else rng.binomial(1, expit(eta))
    with pm.Model() as model:
        beta = pm.Normal("beta", shape=2)
        tau = pm.HalfNormal("tau", shape=2)
        a = effects("a", tau[0], sizes[0])
        b = effects("b", tau[1], sizes[1])
        mean = beta[0] + beta[1] * x + a[first] + b[second]
        if family == "normal":
            pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)
        else:
            pm.Bernoulli("y", logit_p=mean, observed=y)
    return model, x, y
