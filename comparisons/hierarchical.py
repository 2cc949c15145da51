"""Mixed models fitted by ppmle, lme4 and TMB: whether they agree, and how long each takes.

    python comparisons/hierarchical.py [agreement] [speed]

Needs R with lme4 and TMB, and a C++ compiler for TMB. Prints Markdown tables, and exits with 1 if
an answer disagrees. Every simulated data set is seeded.

Each fit is timed in a new process, from before ppmle or lme4 is loaded; see timing.py. For cbpp
the whole of each process is timed, so there the start of Python and the import of PyMC count too.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable
from timing import Stopwatch, compile_bytecode, in_new_process, peak_bytes, run

HERE = Path(__file__).resolve().parent
CASES = HERE.parent / "tests" / "data" / "cases"


class Differences(NamedTuple):
    """How far apart two fits are, each at its worst coefficient."""

    loglik: float
    estimates: float  # in standard errors
    se: float  # relative


# lme4's standard errors come from differences, or for a linear model from the expected information.
TOLERANCES = {
    "tmb": Differences(loglik=1e-6, estimates=1e-3, se=1e-3),
    "lme4": Differences(loglik=1e-4, estimates=5e-3, se=2e-2),
}
FACTOR_SDS = (1.0, 0.6)  # of the simulated intercepts, for the first factor and the second


@dataclass(frozen=True)
class Case:
    """A mixed model and its data.

    Attributes
    ----------
    data
        With the response ``y``, out of ``trials``.
    family
        As R names it.
    covariates
        The columns with fixed effects, besides the intercept.
    random
        Terms such as ``1 | herd`` or ``x | g``.
    points
        Of the quadrature; 1 is the Laplace approximation.
    """

    name: str
    data: pd.DataFrame
    family: str
    covariates: list[str]
    random: list[str]
    points: int = 1

    @property
    def formula(self) -> str:
        """The model as lme4 takes it."""
        response = "cbind(y, trials - y)" if self.family == "binomial" else "y"
        terms = self.covariates + [f"({term})" for term in self.random]
        return f"{response} ~ {' + '.join(terms)}"

    def model(self) -> pm.Model:
        """Return the same model in PyMC."""
        data = self.data
        design = np.c_[np.ones(len(data)), data[self.covariates]]
        with pm.Model() as model:
            eta = design @ pm.Flat("beta", shape=design.shape[1])
            for term in self.random:
                eta += self._random_effect(term)
            if self.family == "gaussian":
                pm.Normal("y", eta, pm.HalfFlat("sigma"), observed=data.y)
            elif self.family == "poisson":
                pm.Poisson("y", pm.math.exp(eta), observed=data.y)
            elif (data.trials == 1).all():
                pm.Bernoulli("y", logit_p=eta, observed=data.y)
            else:
                pm.Binomial("y", data.trials.to_numpy(), logit_p=eta, observed=data.y)
        return model

    def _random_effect(self, term: str) -> TensorVariable:
        """Declare an intercept for each level, or an intercept and a slope that are correlated."""
        slope, factor = term.split(" | ")
        level, labels = pd.factorize(self.data[factor])
        if slope == "1":
            scale = pm.HalfFlat(f"{factor}_sd")
            return pm.Normal(factor, 0, scale, shape=len(labels))[level]
        root, _, _ = pm.LKJCholeskyCov(f"{factor}_root", 1, 2, pm.HalfNormal.dist())
        b = pm.MvNormal(factor, np.zeros(2), chol=root, shape=(len(labels), 2))
        return b[level, 0] + b[level, 1] * self.data[slope].to_numpy()


def simulated(name: str, family: str, points: int = 1, **factors: np.ndarray) -> Case:
    """Draw data with two covariates, and an intercept for each level of each factor."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame(factors).assign(trials=1)
    data[["x1", "x2"]] = rng.normal(size=(len(data), 2))
    eta = -0.5 + data.x1 + 0.3 * data.x2
    for sd, level in zip(FACTOR_SDS, factors.values()):
        eta += sd * rng.normal(size=level.max() + 1)[level]
    if family == "gaussian":
        y = rng.normal(eta)
    elif family == "poisson":
        y = rng.poisson(np.exp(eta))
    else:
        y = rng.binomial(1, 1 / (1 + np.exp(-eta)))
    random = [f"1 | {factor}" for factor in factors]
    return Case(name, data.assign(y=y), family, ["x1", "x2"], random, points)


def sleepstudy() -> Case:
    data = pd.read_csv(CASES / "lmm_sleepstudy" / "data.csv")
    data = data.rename(columns={"reaction": "y"}).assign(trials=1)
    return Case("sleepstudy", data, "gaussian", ["days"], ["days | subject"])


def cbpp(points: int = 1) -> Case:
    data = pd.read_csv(CASES / "glmm_cbpp" / "data.csv")
    data = data.rename(columns={"incidence": "y", "size": "trials"})
    return Case("cbpp", data, "binomial", ["period2", "period3", "period4"], ["1 | herd"], points)


def intercepts(groups: int) -> Case:
    """Return a logistic model with ten rows in each group."""
    return simulated("intercepts", "binomial", g=np.repeat(np.arange(groups), 10))


def lecturers(path: str) -> Case:
    """Return lme4's InstEval: 73,421 ratings, by crossed students, lecturers and departments."""
    data = pd.read_csv(path).assign(trials=1)
    return Case("InstEval", data, "gaussian", ["service"], ["1 | s", "1 | d", "1 | dept"])


def theophylline() -> pm.Model:
    """Return a one-compartment model, with an effect on each of its three rates."""
    data = pd.read_csv(CASES / "nlmm_theoph" / "data.csv")
    subject = pd.factorize(data.subject)[0]
    dose, hours = data.dose.to_numpy(), data.time.to_numpy()

    def positive(name: str, centre: float) -> TensorVariable:
        effects = pm.Normal(name, 0, pm.HalfNormal(f"tau_{name}"), shape=len(set(subject)))
        return pm.math.exp(pm.Normal(f"log_{name}", centre) + effects[subject])

    with pm.Model() as model:
        ke, ka, cl = positive("ke", -2), positive("ka", 0), positive("cl", -3)
        curve = pm.math.exp(-ke * hours) - pm.math.exp(-ka * hours)
        mean = dose * ke * ka / (cl * (ka - ke)) * curve
        pm.Normal("conc", mean, pm.HalfNormal("sigma"), observed=data.conc)
    return model


def agreement_cases() -> list[Case]:
    rng = np.random.default_rng(0)
    rows = np.arange(2000)
    person = rng.integers(100, size=len(rows))
    item = rng.integers(40, size=len(rows))
    return [
        sleepstudy(),
        cbpp(),
        cbpp(points=25),
        simulated("binary pairs", "binomial", points=25, pair=rows[:600] // 2),
        simulated("nested counts", "poisson", school=rows // 50, room=rows // 10),
        simulated("crossed normal", "gaussian", person=person, item=item),
        simulated("crossed binary", "binomial", person=person, item=item),
    ]


class RFit(NamedTuple):
    """What hierarchical.R prints."""

    seconds: float
    loglik: float
    beta: np.ndarray
    se: np.ndarray


def fit_in_r(engine: str, case: Case, folder: Path) -> RFit:
    case.data.to_csv(folder / "data.csv", index=False)
    arguments = [engine, "data.csv", case.formula, case.family, str(case.points)]
    output = run(["Rscript", str(HERE / "hierarchical.R"), *arguments], cwd=folder)
    last_line = output.strip().splitlines()[-1]  # TMB's compiler prints above it
    seconds, loglik, *rest = map(float, last_line.split())
    beta, se = np.split(np.array(rest), 2)
    return RFit(seconds, loglik, beta, se)


def report_agreement(folder: Path) -> bool:
    """Print how far each peer's fit is from ppmle's, and return whether all agree."""
    import ppmle

    print("\n| Case | Points | ppmle's log L | Peer | log L | Estimates (in SEs) | SEs | Agrees |")
    print("|---|---|---|---|---|---|---|---|")
    verdicts = []
    for case in agreement_cases():
        fit = ppmle.fit(case.model(), quadrature=case.points, check=False)
        beta = fit.estimates["beta"].values
        se = fit.se()["beta"].values
        engines = ["lme4", "tmb"] if case.points == 1 else ["lme4"]  # TMB has only Laplace
        for engine in engines:
            theirs = fit_in_r(engine, case, folder)
            differences = Differences(
                loglik=abs(theirs.loglik - fit.loglik),
                estimates=np.abs((theirs.beta - beta) / se).max(),
                se=np.abs(theirs.se / se - 1).max(),
            )
            agrees = fit.status == "ok" and all(np.less(differences, TOLERANCES[engine]))
            verdicts.append(agrees)
            cells = [case.name, str(case.points), f"{fit.loglik:.6f}", engine]
            cells += [f"{difference:.0e}" for difference in differences]
            cells.append("yes" if agrees else "NO")
            print(f"| {' | '.join(cells)} |", flush=True)
    return all(verdicts)


def time_fit(size: int | str | None = None) -> tuple[float, float]:
    """Fit cbpp, or with no check so many groups or InstEval's file; return seconds and peak GB."""
    if size is None:
        case = cbpp()
    else:
        case = lecturers(size) if isinstance(size, str) else intercepts(size)
    model = case.model()
    clock = Stopwatch()
    import ppmle

    fit = ppmle.fit(model, check=size is None)
    seconds = clock.seconds()
    assert fit.status == "ok", fit
    return seconds, peak_bytes() / 1e9


def time_theophylline() -> tuple[float, float]:
    """Return the seconds for the fit, and for one profile interval."""
    model = theophylline()
    clock = Stopwatch()
    import ppmle

    fit = ppmle.fit(model, check=False)
    fitted = clock.seconds()
    fit.confint("tau_ka")
    return fitted, clock.seconds() - fitted


def time_refusal(size: int) -> float:
    """Return the seconds taken to refuse a latent vector in which every value meets every other."""
    with pm.Model() as model:
        b = pm.Normal("b", 0, pm.HalfFlat("tau"), shape=size)
        pm.Poisson("y", pm.math.exp(b.cumsum()), observed=np.ones(size, int))
    clock = Stopwatch()
    import ppmle

    try:
        ppmle.fit(model)
    except ppmle.ModelError:
        return clock.seconds()
    sys.exit("A dense block was not refused.")


def elapsed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def report_speed(folder: Path) -> None:
    compile_bytecode()  # now, so that it is not in the time of a whole process
    no_bytecode = {"PYTHONPYCACHEPREFIX": str(folder / "empty")}
    cold = elapsed(lambda: in_new_process(time_fit, environment=no_bytecode))
    warm = elapsed(lambda: in_new_process(time_fit))
    tmb = elapsed(lambda: fit_in_r("tmb", cbpp(), folder))
    small, _ = in_new_process(time_fit, 2500)
    large, peak = in_new_process(time_fit, 10_000)
    glmer = fit_in_r("lme4-default", intercepts(10_000), folder).seconds
    ratings = folder / "ratings.csv"
    run(["Rscript", "-e", f"write.csv(lme4::InstEval, '{ratings.name}')"], cwd=folder)
    crossed, _ = in_new_process(time_fit, str(ratings))
    lmer = fit_in_r("lme4-default", lecturers(str(ratings)), folder).seconds
    nonlinear, profile = in_new_process(time_theophylline)
    refusal = in_new_process(time_refusal, 100_000)

    rows = [
        ("cbpp, from a new process", warm, "TMB, compiling", tmb, "at most 0.2"),
        ("The same, with no bytecode yet", cold, "TMB, compiling", tmb, ""),
        ("InstEval", crossed, "lmer", lmer, "at most 1"),
        ("10,000 groups of 10, logistic", large, "glmer", glmer, "at most 1"),
        ("The same", large, "2,500 groups", small, "about 4"),
    ]
    print("\n| Measure | ppmle | Beside | Ratio | Goal |\n|---|---|---|---|---|")
    for measure, ours, peer, theirs, goal in rows:
        ratio = ours / theirs
        print(f"| {measure} | {ours:.1f} s | {peer}: {theirs:.1f} s | {ratio:.2f} | {goal} |")
    print(f"| Its peak memory | {peak:.2f} GB | | | under 2 GB |")
    print(f"| Theoph, three effects | {nonlinear:.1f} s | | | |")
    print(f"| One of its profile intervals | {profile:.1f} s | | | |")
    print(f"| Refusing a dense block of 100,000 | {refusal:.1f} s | | | quick |")


def main() -> int:
    known = ["agreement", "speed"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help="agreement or speed; by default, both")
    parts = parser.parse_args().parts or known
    unknown = [part for part in parts if part not in known]
    if unknown:
        parser.error(f"unknown part {unknown[0]!r}")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(HERE / "hierarchical.cpp", folder)
        if "speed" in parts:  # first, so that it is the one to compile TMB's template
            report_speed(folder)
        if "agreement" in parts and not report_agreement(folder):
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
