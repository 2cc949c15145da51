"""The reference cases and the gamma study, fitted in every engine that is installed.

    python comparisons/frameworks.py [CASE ...] [--engines scipy r] [--html FOLDER]

Prints a Markdown table, and exits with 1 if an engine disagrees.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable

import ppmle

CASES = Path(__file__).parents[1] / "tests" / "data" / "cases"


def linear(table: pd.DataFrame, columns: str, name: str = "beta") -> TensorVariable:
    """Return an intercept plus a coefficient times each of the columns."""
    design = table.assign(intercept=1.0)[["intercept", *columns.split()]]
    pm.modelcontext(None).add_coord(f"{name}_term", design.columns)
    return pm.Data(f"X_{name}", design.to_numpy(float)) @ pm.Flat(name, dims=f"{name}_term")


# Each of these declares the model of the reference case that has its name.


def pareto_income(data: pd.DataFrame) -> None:
    nu = pm.HalfFlat("nu", initval=data.x.min() / 2)
    pm.Pareto("x", pm.HalfFlat("alpha"), nu, observed=data.x)


def normal_mle2(data: pd.DataFrame) -> None:
    pm.Normal("x", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=data.x)


def gamma_groundbeef(data: pd.DataFrame) -> None:
    pm.Gamma("serving", pm.HalfFlat("alpha"), pm.HalfFlat("beta"), observed=data.serving)


def weibull_groundbeef(data: pd.DataFrame) -> None:
    pm.Weibull("serving", pm.HalfFlat("alpha"), pm.HalfFlat("beta"), observed=data.serving)


def logistic_birthwt(data: pd.DataFrame) -> None:
    pm.Bernoulli("low", logit_p=linear(data, "age lwt smoke ht ui"), observed=data.low)


def poisson_offset_epil(data: pd.DataFrame) -> None:
    eta = linear(data.assign(both=data.post * data.treated), "post treated both")
    pm.Poisson("seizures", pm.Data("weeks", data.weeks) * pm.math.exp(eta), observed=data.seizures)


def negbin_quine(data: pd.DataFrame) -> None:
    mu = pm.math.exp(linear(data, "eth_n male age_f1 age_f2 age_f3 slow"))
    pm.NegativeBinomial("days", mu, pm.HalfFlat("alpha"), observed=data.days)


def weibull_censored_lung(data: pd.DataFrame) -> None:
    scale = pm.math.exp(linear(data, "age female ecog"))
    lifetime = pm.Weibull.dist(pm.HalfNormal("alpha"), scale)
    pm.Censored("time", lifetime, None, np.where(data.event, np.inf, data.time), observed=data.time)


def betabinomial_lirat(data: pd.DataFrame) -> None:
    mu = pm.Deterministic("mu", pm.math.invlogit(linear(data, "group2 group3 group4")))
    kappa = pm.HalfFlat("kappa")
    pm.BetaBinomial(
        "dead", n=data["size"], alpha=mu * kappa, beta=(1 - mu) * kappa, observed=data.dead
    )


def mixture_faithful(data: pd.DataFrame) -> None:
    w = pm.Uniform("w", 0, 1)
    ordered = pm.distributions.transforms.ordered
    mu = pm.Normal("mu", 70, 20, shape=2, transform=ordered, initval=[50, 80])
    sigma = pm.HalfNormal("sigma", 10, shape=2)
    pm.NormalMixture("waiting", pm.math.stack([w, 1 - w]), mu, sigma, observed=data.waiting)


def zip_biochemists(data: pd.DataFrame) -> None:
    mu = pm.math.exp(linear(data, "female married kid5 ment"))
    psi = pm.math.invlogit(-linear(data, "ment", "gamma"))
    pm.ZeroInflatedPoisson("art", psi, mu, observed=data.art)


def nested_warpbreaks(data: pd.DataFrame) -> None:
    crossed = data.assign(bm=data.wool_b * data.tension_m, bh=data.wool_b * data.tension_h)
    eta = linear(crossed, "wool_b tension_m tension_h bm bh")
    pm.Poisson("breaks", pm.math.exp(eta), observed=data.breaks)


def reference_case(declare: Callable[[pd.DataFrame], None]) -> pm.Model:
    path = CASES / declare.__name__ / "data.csv"
    table = pd.DataFrame(np.genfromtxt(path, delimiter=",", names=True))
    with pm.Model() as model:
        declare(table)
    return model


def gamma_sample(n: int) -> pm.Model:
    return ppmle.models.gamma(np.random.default_rng(n).gamma(2, 1 / 0.5, n))


DECLARATIONS = [
    pareto_income,
    normal_mle2,
    gamma_groundbeef,
    weibull_groundbeef,
    logistic_birthwt,
    poisson_offset_epil,
    negbin_quine,
    weibull_censored_lung,
    betabinomial_lirat,
    mixture_faithful,
    zip_biochemists,
    nested_warpbreaks,
]
MODELS = {declare.__name__: partial(reference_case, declare) for declare in DECLARATIONS}
MODELS |= {f"gamma_n{n}": partial(gamma_sample, n) for n in (5, 10, 50, 1000)}


def digits_cell(result: Any) -> str:
    """Return the digits shared by the density, the estimates and the standard errors."""
    figures = (result.density_digits, result.estimate_digits, result.se_digits)
    digits = " / ".join("-" if np.isnan(x) else str(int(x)) for x in figures)
    return digits if result.agrees else f"{digits} ({result.verdict})"


def print_median_times(comparisons: list[ppmle.Comparison]) -> None:
    # The first row of each table is ppmle's own fit.
    times = pd.concat(comparison.table().iloc[1:] for comparison in comparisons)
    medians = times[["setup_time", "fit_time"]].groupby("engine", sort=False).median()
    cells = " | ".join(f"{setup:.1f} + {fit:.2f}" for setup, fit in medians.to_numpy())
    print(f"| median seconds: set-up + fit | | {cells} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(MODELS))
    parser.add_argument("--engines", nargs="+")
    parser.add_argument("--html", type=Path, metavar="FOLDER", help="write a report for each case")
    arguments = parser.parse_args()
    unknown = [name for name in arguments.cases if name not in MODELS]
    if unknown:
        parser.error(f"there is no case {unknown[0]}")
    warnings.filterwarnings("ignore", "Status boundary", ppmle.PpmleWarning)

    comparisons: list[ppmle.Comparison] = []
    for name in arguments.cases or MODELS:
        comparison = ppmle.compare(MODELS[name](), arguments.engines)
        if not comparisons:  # only now is it known which engines are installed
            print("| Case | log L |", " | ".join(comparison.results), "|")
            print("|---|---:|" + "---|" * len(comparison.results))
        cells = " | ".join(map(digits_cell, comparison.results.values()))
        print(f"| {name} | {comparison.baseline.loglik:.4f} | {cells} |", flush=True)
        comparisons.append(comparison)
        if arguments.html:
            arguments.html.mkdir(parents=True, exist_ok=True)
            comparison.to_html(arguments.html / f"{name}.html")

    print_median_times(comparisons)
    return 0 if all(comparison.agrees for comparison in comparisons) else 1


if __name__ == "__main__":
    raise SystemExit(main())
