"""The models behind the files in tests/data/saved. A change here would orphan those files."""

import numpy as np
import pandas as pd
import pymc as pm

from ppmle import models

X = np.arange(1.0, 9.0)
Y = np.array([3.1, 4.9, 7.2, 8.8, 11.3, 12.7, 15.2, 16.9])


def line(y=Y, x=X):
    coords = {"term": ["é/1", "x"], "day": pd.date_range("2024-01-01", periods=8)}
    with pm.Model(coords=coords) as model:
        beta = pm.Normal("β per day", dims="term")
        mean = pm.Deterministic("mean", beta[0] + beta[1] * x, dims="day")
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y, dims="day")
    return model


def pareto():
    return models.pareto(Y)


def gamma():
    return models.gamma(Y)


def counts_by_site():
    counts = [2, 4, 3, 9, 12, 8, 1, 0, 2, 6, 5, 7, 15, 11, 19]
    site = np.repeat(np.arange(5), 3)
    with pm.Model(coords={"site": list("abcde")}) as model:
        effect = pm.Normal("effect", pm.Normal("mu"), pm.HalfNormal("tau"), dims="site")
        pm.Poisson("count", pm.math.exp(effect[site]), observed=counts)
    return model


def penalised_gamma():
    with pm.Model() as model:
        shape = pm.Gamma("shape", 2, 1)
        rate = pm.HalfNormal("rate", 2)
        pm.Deterministic("mean", shape / rate)
        pm.Potential("penalty", -0.1 * shape**2)
        pm.Gamma("y", shape, rate, observed=Y)
    return model


def student_t():
    with pm.Model() as model:
        nu = pm.Gamma("nu", 2, 0.1)
        mu = pm.Normal("mu")
        sigma = pm.HalfNormal("sigma")
        pm.StudentT("y", nu=nu, mu=mu, sigma=sigma, observed=Y)
    return model


# For each saved fit: its model, and the options that it was fitted with.
FITS = {
    "fit": (line, {"weights": [1, 2] * 4, "seed": 5}),
    "edge": (pareto, {}),
    "hierarchy": (counts_by_site, {"quadrature": 9}),
    "map": (penalised_gamma, {"priors": True, "potentials": "prior"}),
    "fixed": (student_t, {"fixed": {"nu": 4}}),
}
