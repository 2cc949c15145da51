"""Time default fits, cross-check included, of models with thousands of fixed effects.

Each has ten rows for each level of its first factor, and three covariates. The time is processor
time. The goal is that ten times the effects take about ten times as long, in under 2 GB.

    python comparisons/speed_fixed_effects.py
"""

import warnings
from typing import Any

import numpy as np
import pymc as pm
from timing import Stopwatch, in_new_process, peak_bytes

SIZES = (2_000, 20_000)
ROWS_EACH = 10
BETA = np.array([0.5, -0.3, 0.1])
WORKERS_PER_FIRM = 9
CASES = (
    ("normal", "one factor"),
    ("Poisson", "one factor"),
    ("logistic", "one factor"),
    ("negative binomial", "one factor"),
    ("normal", "firm and year"),
    ("normal", "worker and firm"),
    ("Poisson", "worker and firm"),
)


def declare(family: str, layout: str, effects: int) -> tuple[pm.Model, np.ndarray]:
    """Return a model with about so many effects, and the first factor's level for each row."""
    rng = np.random.default_rng(0)
    firms = effects // (WORKERS_PER_FIRM + 1) if layout == "worker and firm" else 0
    levels = effects - firms
    group = np.repeat(np.arange(levels), ROWS_EACH)
    year = np.tile(np.arange(ROWS_EACH), levels)
    truth = rng.normal(size=levels)[group]
    x = rng.normal(size=(len(group), len(BETA))) + 0.3 * truth[:, None]
    truth = truth + x @ BETA
    with pm.Model() as model:
        eta = pm.Flat("alpha", shape=levels)[group] + x @ pm.Flat("beta", shape=len(BETA))
        if layout == "firm and year":
            eta += pm.math.concatenate([[0.0], pm.Flat("year", shape=ROWS_EACH - 1)])[year]
        if firms:  # each worker moves once, half-way through
            firm = rng.integers(firms, size=(levels, 2))[group, 2 * year // ROWS_EACH]
            truth += 0.5 * rng.normal(size=firms)[firm]
            eta += pm.math.concatenate([[0.0], pm.Flat("firm", shape=firms - 1)])[firm]
        observe(family, eta, truth, rng)
    return model, group


def observe(family: str, eta: Any, truth: np.ndarray, rng: np.random.Generator) -> None:
    if family == "normal":
        pm.Normal("y", eta, pm.HalfFlat("sigma"), observed=rng.normal(truth))
    elif family == "Poisson":
        pm.Poisson("y", pm.math.exp(eta), observed=rng.poisson(np.exp(truth)))
    elif family == "logistic":
        pm.Bernoulli("y", logit_p=eta, observed=rng.logistic(truth) > 0)
    else:
        y = rng.poisson(rng.gamma(2, np.exp(truth) / 2))
        pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=pm.HalfFlat("k"), observed=y)


def time_fit(family: str, layout: str, effects: int) -> dict[str, Any]:
    """Time the fit with its standard errors, and then a clustered error and a profile interval."""
    model, group = declare(family, layout, effects)
    clock = Stopwatch()
    import ppmle

    warnings.simplefilter("ignore", ppmle.PpmleWarning)  # some groups have only zeros
    fit = ppmle.fit(model)
    fit.se()
    fitted = clock.cpu_seconds()
    fit.cov("cluster", group, var_names="beta")
    fit.confint("beta[0]")
    return {
        "fit": fitted,
        "more": clock.cpu_seconds() - fitted,
        "memory": peak_bytes() / 1e9,
        "status": str(fit.status),
        "agrees": fit.reference is not None and fit.reference.agrees,
    }


def main() -> None:
    print(f"{'':36}{'effects':>8}{'fit, s':>8}{'then, s':>9}{'GB':>6}  status")
    for family, layout in CASES:
        for effects in SIZES:
            found = in_new_process(time_fit, family, layout, effects)
            print(
                f"{f'{family}, {layout}':36}{effects:8,}{found['fit']:8.1f}{found['more']:9.1f}"
                f"{found['memory']:6.2f}  {found['status']}"
                f"{'' if found['agrees'] else ', NOT CONFIRMED'}",
                flush=True,
            )


if __name__ == "__main__":
    main()
