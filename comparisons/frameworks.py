"""The reference cases and the gamma study, fitted in every engine that is installed.

    python comparisons/frameworks.py [CASE ...] [--engines scipy r] [--html FOLDER]

Prints a Markdown table, and exits with 1 if an engine disagrees.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import ppmle

CASES = Path(__file__).parents[1] / "tests" / "data" / "cases"


def linear(table: pd.DataFrame, columns: str, name: str = "beta"):
    """Return an intercept plus a coefficient times each of the columns."""
    design = table.assign(intercept=1.0)[["intercept", *columns.split()]]
    pm.modelcontext(None).add_coord(f"{name}_term", design.columns)
    return pm.Data(f"X_{name}", design.to_numpy(float)) @ pm.Flat(name, dims=f"{name}_term")


def pareto_income(t):
    nu = pm.HalfFlat("nu", initval=t.x.min() / 2)
    pm.Pareto("x", pm.HalfFlat("alpha"), nu, observed=t.x)


def normal_mle2(t):
    pm.Normal("x", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=t.x)


def gamma_groundbeef(t):
    pm.Gamma("serving", pm.HalfFlat("alpha"), pm.HalfFlat("beta"), observed=t.serving)


def weibull_groundbeef(t):
    pm.Weibull("serving", pm.HalfFlat("alpha"), pm.HalfFlat("beta"), observed=t.serving)


def logistic_birthwt(t):
    pm.Bernoulli("low", logit_p=linear(t, "age lwt smoke ht ui"), observed=t.low)


def poisson_offset_epil(t):
    eta = linear(t.assign(both=t.post * t.treated), "post treated both")
    pm.Poisson("seizures", pm.Data("weeks", t.weeks) * pm.math.exp(eta), observed=t.seizures)


def negbin_quine(t):
    mu = pm.math.exp(linear(t, "eth_n male age_f1 age_f2 age_f3 slow"))
    pm.NegativeBinomial("days", mu, pm.HalfFlat("alpha"), observed=t.days)


def weibull_censored_lung(t):
    scale = pm.math.exp(linear(t, "age female ecog"))
    lifetime = pm.Weibull.dist(pm.HalfNormal("alpha"), scale)
    pm.Censored("time", lifetime, None, np.where(t.event, np.inf, t.time), observed=t.time)


def betabinomial_lirat(t):
    mu = pm.Deterministic("mu", pm.math.invlogit(linear(t, "group2 group3 group4")))
    kappa = pm.HalfFlat("kappa")
    pm.BetaBinomial("dead", n=t["size"], alpha=mu * kappa, beta=(1 - mu) * kappa, observed=t.dead)


def mixture_faithful(t):
    w = pm.Uniform("w", 0, 1)
    ordered = pm.distributions.transforms.ordered
    mu = pm.Normal("mu", 70, 20, shape=2, transform=ordered, initval=[50, 80])
    sigma = pm.HalfNormal("sigma", 10, shape=2)
    pm.NormalMixture("waiting", pm.math.stack([w, 1 - w]), mu, sigma, observed=t.waiting)


def zip_biochemists(t):
    mu = pm.math.exp(linear(t, "female married kid5 ment"))
    psi = pm.math.invlogit(-linear(t, "ment", "gamma"))
    pm.ZeroInflatedPoisson("art", psi, mu, observed=t.art)


def nested_warpbreaks(t):
    crossed = t.assign(bm=t.wool_b * t.tension_m, bh=t.wool_b * t.tension_h)
    eta = linear(crossed, "wool_b tension_m tension_h bm bh")
    pm.Poisson("breaks", pm.math.exp(eta), observed=t.breaks)


def reference_case(declare: Callable[[pd.DataFrame], None]) -> pm.Model:
    table = pd.DataFrame(
        np.genfromtxt(CASES / declare.__name__ / "data.csv", delimiter=",", names=True)
    )
    with pm.Model() as model:
        declare(table)
    return model


def gamma_sample(n: int) -> pm.Model:
    return ppmle.models.gamma(np.random.default_rng(n).gamma(2, 1 / 0.5, n))


DECLARATIONS = [
    *(pareto_income, normal_mle2, gamma_groundbeef, weibull_groundbeef, logistic_birthwt),
    *(poisson_offset_epil, negbin_quine, weibull_censored_lung, betabinomial_lirat),
    *(mixture_faithful, zip_biochemists, nested_warpbreaks),
]
MODELS = {declare.__name__: partial(reference_case, declare) for declare in DECLARATIONS}
MODELS |= {f"gamma_n{n}": partial(gamma_sample, n) for n in (5, 10, 50, 1000)}


def cell(result) -> str:
    """Return the digits shared by the density, the estimates and the standard errors."""
    figures = (result.density_digits, result.estimate_digits, result.se_digits)
    digits = " / ".join("-" if np.isnan(x) else str(int(x)) for x in figures)
    return digits if result.agrees else f"{digits} ({result.verdict})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(MODELS))
    parser.add_argument("--engines", nargs="+")
    parser.add_argument("--html", type=Path, metavar="FOLDER", help="write a report for each case")
    arguments = parser.parse_args()
    for name in set(arguments.cases) - set(MODELS):
        parser.error(f"there is no case {name}")
    warnings.filterwarnings("ignore", "Status boundary", ppmle.PpmleWarning)

    comparisons = []
    for name in arguments.cases or MODELS:
        comparison = ppmle.compare(MODELS[name](), arguments.engines)
        if not comparisons:
            print("| Case | log L |", " | ".join(comparison.results), "|")
            print("|---|---:|" + "---|" * len(comparison.results))
        cells = " | ".join(map(cell, comparison.results.values()))
        print(f"| {name} | {comparison.baseline.loglik:.4f} | {cells} |", flush=True)
        comparisons.append(comparison)
        if arguments.html:
            arguments.html.mkdir(parents=True, exist_ok=True)
            comparison.to_html(arguments.html / f"{name}.html")

    times = pd.concat(c.table()[["setup_time", "fit_time"]].iloc[1:] for c in comparisons)
    medians = times.groupby("engine", sort=False).median().to_numpy()
    print(
        "| median seconds: set-up + fit | |",
        " | ".join(f"{a:.1f} + {b:.2f}" for a, b in medians),
        "|",
    )
    return int(not all(comparison.agrees for comparison in comparisons))


if __name__ == "__main__":
    raise SystemExit(main())
