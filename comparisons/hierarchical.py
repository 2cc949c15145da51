"""Mixed models fitted by ppmle, lme4 and TMB: whether they agree, and how long each takes.

    python comparisons/hierarchical.py [agreement] [speed]

Needs R with lme4 and TMB, and a C++ compiler for TMB. Prints Markdown tables, and exits with 1 if
an answer disagrees. Every simulated data set is seeded.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit

import ppmle

HERE = Path(__file__).resolve().parent
CASES = HERE.parent / "tests" / "data" / "cases"
# In log-likelihood; in standard errors; and relative. lme4's errors come from differences, or for a
# linear model from the expected information.
TOLERANCES = {"tmb": (1e-6, 1e-3, 1e-3), "lme4": (1e-4, 5e-3, 2e-2)}


@dataclass(frozen=True)
class Case:
    """A response ``y`` out of ``trials``, and random terms such as ``1 | herd`` or ``x | g``."""

    name: str
    data: pd.DataFrame
    family: str
    fixed: str
    random: tuple[str, ...]
    points: int = 1

    @property
    def formula(self) -> str:
        response = "cbind(y, trials - y)" if self.family == "binomial" else "y"
        return f"{response} ~ {' + '.join([*self.fixed.split(), *(f'({t})' for t in self.random)])}"

    def model(self) -> pm.Model:
        data = self.data
        design = np.c_[np.ones(len(data)), data[self.fixed.split()]]
        with pm.Model() as model:
            eta = design @ pm.Flat("beta", shape=design.shape[1])
            for slope, factor in (term.split(" | ") for term in self.random):
                level, labels = pd.factorize(data[factor])
                if slope == "1":
                    scale = pm.HalfFlat(f"{factor}_sd")
                    eta += pm.Normal(factor, 0, scale, shape=len(labels))[level]
                    continue
                root = pm.LKJCholeskyCov(f"{factor}_root", 1, 2, pm.HalfNormal.dist())[0]
                b = pm.MvNormal(factor, np.zeros(2), chol=root, shape=(len(labels), 2))
                eta += b[level, 0] + b[level, 1] * data[slope].to_numpy()
            if self.family == "gaussian":
                pm.Normal("y", eta, pm.HalfFlat("sigma"), observed=data.y)
            elif self.family == "poisson":
                pm.Poisson("y", pm.math.exp(eta), observed=data.y)
            elif (data.trials == 1).all():
                pm.Bernoulli("y", logit_p=eta, observed=data.y)
            else:
                pm.Binomial("y", data.trials.to_numpy(), logit_p=eta, observed=data.y)
        return model


def simulated(name: str, family: str, points: int = 1, **levels: np.ndarray) -> Case:
    """Draw data with two covariates, and an intercept for each level of each factor."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame(levels).assign(trials=1)
    data[["x1", "x2"]] = rng.normal(size=(len(data), 2))
    eta = -0.5 + data.x1 + 0.3 * data.x2
    for scale, level in zip((1.0, 0.6), levels.values()):
        eta += scale * rng.normal(size=level.max() + 1)[level]
    draws = {
        "gaussian": lambda: rng.normal(eta),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "binomial": lambda: rng.binomial(1, expit(eta)),
    }
    random = tuple(f"1 | {factor}" for factor in levels)
    return Case(name, data.assign(y=draws[family]()), family, "x1 x2", random, points)


def cbpp(points: int = 1) -> Case:
    data = pd.read_csv(CASES / "glmm_cbpp" / "data.csv")
    data = data.rename(columns={"incidence": "y", "size": "trials"})
    return Case("cbpp", data, "binomial", "period2 period3 period4", ("1 | herd",), points)


def intercepts(groups: int) -> Case:
    return simulated("intercepts", "binomial", g=np.repeat(np.arange(groups), 10))


def cases() -> list[Case]:
    sleep = pd.read_csv(CASES / "lmm_sleepstudy" / "data.csv").rename(columns={"reaction": "y"})
    rng, rows = np.random.default_rng(0), np.arange(2000)
    crossing = {"person": rng.integers(100, size=2000), "item": rng.integers(40, size=2000)}
    return [
        Case("sleepstudy", sleep.assign(trials=1), "gaussian", "days", ("days | subject",)),
        cbpp(),
        cbpp(25),
        simulated("binary pairs", "binomial", 25, pair=rows[:600] // 2),
        simulated("nested counts", "poisson", school=rows // 50, room=rows // 10),
        simulated("crossed normal", "gaussian", **crossing),
        simulated("crossed binary", "binomial", **crossing),
    ]


def in_r(engine: str, case: Case, folder: Path) -> tuple[float, np.ndarray]:
    """Return the seconds in the fit, and the log-likelihood, coefficients and standard errors."""
    case.data.to_csv(folder / "data.csv", index=False)
    arguments = [engine, "data.csv", case.formula, case.family, str(case.points)]
    seconds, *result = last_line(["Rscript", str(HERE / "hierarchical.R"), *arguments], folder)
    return seconds, np.array(result)


def last_line(command: list[str], folder: Path) -> list[float]:
    # Python keeps its bytecode, as R's packages do, even where this process was told not to.
    bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    done = subprocess.run(
        command, cwd=folder, env=os.environ | bytecode, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return [float(word) for word in done.stdout.strip().splitlines()[-1].split()]


def agreement(folder: Path) -> bool:
    print("\n| Case | Points | ppmle's log L | Peer | log L | Estimates (in SEs) | SEs | Agrees |")
    print("|---|---|---|---|---|---|---|---|")
    verdicts = []
    for case in cases():
        fit = ppmle.fit(case.model(), quadrature=case.points, check=False)
        beta, se = fit.estimates["beta"].values, fit.se()["beta"].values
        for engine in ("lme4", "tmb") if case.points == 1 else ("lme4",):
            theirs = in_r(engine, case, folder)[1]
            other, errors = np.split(theirs[1:], 2)
            gaps = [theirs[0] - fit.loglik, (other - beta) / se, errors / se - 1]
            gaps = [float(np.abs(gap).max()) for gap in gaps]
            verdicts.append(fit.status == "ok" and all(np.less(gaps, TOLERANCES[engine])))
            cells = [case.name, case.points, f"{fit.loglik:.6f}", engine]
            cells += [*(f"{gap:.0e}" for gap in gaps), "yes" if verdicts[-1] else "NO"]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    return all(verdicts)


def fit_alone(groups: int) -> None:
    """Fit with the defaults (cbpp, for 0 groups); print the seconds and the peak memory in GB."""
    case = intercepts(groups) if groups else cbpp()
    began = time.perf_counter()
    fit = ppmle.fit(case.model())
    assert fit.status == "ok", fit
    assert fit.reference.agrees, fit
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    print(time.perf_counter() - began, peak)


def refusal(size: int) -> float:
    """Return the seconds taken to refuse a latent vector in which every value meets every other."""
    with pm.Model() as model:
        b = pm.Normal("b", 0, pm.HalfFlat("tau"), shape=size)
        pm.Poisson("y", pm.math.exp(b.cumsum()), observed=np.ones(size, int))
    began = time.perf_counter()
    try:
        ppmle.fit(model)
    except ppmle.ModelError:
        return time.perf_counter() - began
    sys.exit("A dense block was not refused.")


def speed(folder: Path) -> None:
    def fresh(groups: int) -> list[float]:
        return last_line(
            [sys.executable, str(HERE / "hierarchical.py"), "--alone", str(groups)], folder
        )

    def elapsed(run) -> float:
        began = time.perf_counter()
        run()
        return time.perf_counter() - began

    cold, ours = elapsed(lambda: fresh(0)), elapsed(lambda: fresh(0))
    tmb = elapsed(lambda: in_r("tmb", cbpp(), folder))
    (small, _), (large, peak) = fresh(2500), fresh(10_000)
    glmer = in_r("lme4-default", intercepts(10_000), folder)[0]
    print("\n| Measure | ppmle | Beside | Ratio | Goal |\n|---|---|---|---|---|")
    for measure, own, other, name, goal in [
        ("cbpp, from a new process", ours, tmb, "TMB, compiling", "at most 0.2"),
        ("The same, with no bytecode yet", cold, tmb, "TMB, compiling", ""),
        ("10,000 groups of 10, logistic", large, glmer, "glmer", "at most 1"),
        ("The same", large, small, "2,500 groups", "about 4"),
    ]:
        print(f"| {measure} | {own:.1f} s | {name}: {other:.1f} s | {own / other:.2f} | {goal} |")
    print(f"| Its peak memory | {peak:.2f} GB | | | under 2 GB |")
    print(f"| Refusing a dense block of 100,000 | {refusal(100_000):.1f} s | | | quick |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help="agreement or speed; by default, both")
    parser.add_argument("--alone", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.parts) - {"agreement", "speed"}:
        parser.error(f"unknown part {unknown.pop()!r}")
    if options.alone is not None:
        fit_alone(options.alone)
        return 0
    parts = options.parts or ["agreement", "speed"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(HERE / "hierarchical.cpp", folder)
        if "speed" in parts:  # first, so that it is the one to compile TMB's template
            speed(folder)
        return int("agreement" in parts and not agreement(folder))


if __name__ == "__main__":
    sys.exit(main())
