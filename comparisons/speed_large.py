"""The processor time of fits with many parameters or rows, as a ratio to statsmodels'.

    python comparisons/speed_large.py

Each figure is the median of three runs in a new process, on one thread, and so with imports and
caches warm. ppmle's starts from a newly declared model, and includes every start, the verdict and
the standard errors. statsmodels' is the quicker of its Newton route (Poisson, Logit) and its GLM.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from timing import Stopwatch, in_new_process

REPEATS = 3
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

WIDE = ("poisson", 5000, 500)
LONG = ("logistic", 1_000_000, 20)
PROFILED = ("poisson", 2000, 200)
VECTORS = 500
DIMENSION = 30
WRITTEN = {"X @ beta": "matrix", "alpha + X @ beta": "intercept", "ppmle.models": "catalogue"}
UNITS = {"in like units": 0, "in units that differ a hundredfold": 1}


def regression_data(family: str, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    x[:, 0] = 1
    beta = rng.normal(size=columns) / np.sqrt(columns)
    if family == "poisson":
        return x, rng.poisson(np.exp(1 + x @ beta / 2))
    return x, rng.binomial(1, 1 / (1 + np.exp(-x @ beta)))


def regression_model(family: str, x: np.ndarray, y: np.ndarray, written: str) -> pm.Model:
    if written == "catalogue":
        from ppmle import models

        data = pd.DataFrame(x[:, 1:]).add_prefix("x")
        formula = "y ~ " + " + ".join(data.columns)
        return getattr(models, f"{family}_regression")(data.assign(y=y), formula)
    with pm.Model() as model:
        if written == "matrix":
            eta = x @ pm.Normal("beta", shape=x.shape[1])
        else:
            beta = pm.Normal("beta", shape=x.shape[1] - 1)
            eta = pm.Normal("alpha") + pm.math.dot(pm.Data("x", x[:, 1:]), beta)
        if family == "poisson":
            pm.Poisson("y", pm.math.exp(eta), observed=y)
        else:
            pm.Bernoulli("y", logit_p=eta, observed=y)
    return model


def covariance_model(decades: int) -> pm.Model:
    """Return correlated vectors, whose units span ``decades`` powers of ten each way."""
    rng = np.random.default_rng(0)
    lags = np.abs(np.subtract.outer(np.arange(DIMENSION), np.arange(DIMENSION)))
    y = rng.multivariate_normal(rng.normal(size=DIMENSION), 0.8**lags, VECTORS)
    y *= 10.0 ** (decades * rng.uniform(-1, 1, DIMENSION))
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("chol", n=DIMENSION, eta=2, sd_dist=pm.Exponential.dist(1))
        pm.MvNormal("y", pm.Normal("mu", shape=DIMENSION), chol=chol, observed=y)
    return model


def median_seconds(clock: Stopwatch, prepare: Callable[[], Any], work: Callable[..., Any]) -> float:
    """Return the median processor time of ``work(prepare())``, the preparation left out."""
    times = []
    for _ in range(REPEATS):
        prepared = prepare()
        began = clock.cpu_seconds()
        work(prepared)
        times.append(clock.cpu_seconds() - began)
    return float(np.median(times))


def fitted(model: pm.Model, check: bool = False) -> Any:
    import ppmle

    fit = ppmle.fit(model, check=check)
    if fit.status != "ok":
        raise RuntimeError(f"The fit's status is {fit.status}.")
    fit.se()
    return fit


def time_regression(family: str, rows: int, columns: int, written: str, check: bool) -> float:
    x, y = regression_data(family, rows, columns)
    return median_seconds(
        Stopwatch(),
        lambda: regression_model(family, x, y, written),
        lambda model: fitted(model, check),
    )


def time_profiles(family: str, rows: int, columns: int, written: str) -> float:
    x, y = regression_data(family, rows, columns)
    return median_seconds(
        Stopwatch(),
        lambda: regression_model(family, x, y, written),
        lambda model: fitted(model).confint(method="profile"),
    )


def time_covariance(decades: int) -> float:
    return median_seconds(Stopwatch(), lambda: covariance_model(decades), fitted)


def time_statsmodels(family: str, rows: int, columns: int) -> tuple[float, str]:
    """Return the time to the standard errors by the quicker route, and its name."""
    x, y = regression_data(family, rows, columns)
    clock = Stopwatch()
    import statsmodels.api as sm

    discrete = sm.Poisson if family == "poisson" else sm.Logit
    link = sm.families.Poisson() if family == "poisson" else sm.families.Binomial()
    routes = {
        discrete.__name__: lambda _: discrete(y, x).fit(disp=False).bse,
        "GLM": lambda _: sm.GLM(y, x, link).fit().bse,
    }
    return min((median_seconds(clock, lambda: None, work), name) for name, work in routes.items())


def measure(function: Callable[..., Any], *arguments: Any) -> Any:
    return in_new_process(function, *arguments, environment=ONE_THREAD)


def report_peer(title: str, family: str, rows: int, columns: int) -> float:
    seconds, route = measure(time_statsmodels, family, rows, columns)
    print(f"{title}, {rows:,} x {columns}: statsmodels' {route} takes {seconds:.3f} s")
    return seconds


def report(label: str, seconds: float, unit: float, goal: int) -> None:
    print(f"  {label:36} {seconds:5.2f} s {seconds / unit:6.2f} times (goal: {goal})", flush=True)


def main() -> None:
    wide = report_peer("Poisson regression", *WIDE)
    for label, written in WRITTEN.items():
        ours = measure(time_regression, *WIDE, written, False)
        report(label, ours, wide, 1)
        report(
            "  with the check, over without",
            measure(time_regression, *WIDE, written, True),
            ours,
            2,
        )

    peer = report_peer("Logistic regression", *LONG)
    for label, written in WRITTEN.items():
        report(label, measure(time_regression, *LONG, written, False), peer, 1)

    peer = report_peer("A Poisson fit and all its profile intervals", *PROFILED)
    for label, written in WRITTEN.items():
        report(label, measure(time_profiles, *PROFILED, written), peer, 100)

    print(f"A {DIMENSION} x {DIMENSION} covariance of {VECTORS} rows, beside the first Poisson fit")
    for label, decades in UNITS.items():
        report(label, measure(time_covariance, decades), wide, 3)


if __name__ == "__main__":
    main()
