"""How fast ``ppmle.simulate`` is, beside the loops that people write in its place.

    python comparisons/speed_simulation.py [WORK ...] [--scale 0.1]

Every contender draws the data, fits it and takes standard errors. ppmle runs in a fresh process,
timed from the call to the result. A peer runs fewer replicates, and its time is scaled up; TMB's
compilation is left out of its time and shown beside it. The limit draws with NumPy and fits by
formulas derived by hand, on one core. Peers that are not installed are skipped.
"""

import argparse
import os
import platform
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pymc as pm
from scipy import optimize, special, stats

import ppmle

X = np.c_[np.ones(500), np.random.default_rng(0).normal(size=(500, 4))]
TRUTH = {
    "gamma": {"alpha": 2.0, "beta": 0.5},
    "weibull": {"alpha": 1.5, "beta": 3.0},
    "logistic": {"b": np.array([-0.3, 0.5, -0.5, 0.8, 0.0])},
}


@dataclass(frozen=True)
class Work:
    family: str
    sizes: tuple[int, ...]
    replicates: int
    goal: str


WORKS = {
    "small": Work("gamma", (5, 10, 50, 1000), 1000, "10 times R"),
    "gamma": Work("gamma", (1000,), 100_000, "100 times R, and within 3 times the limit"),
    "weibull": Work("weibull", (1000,), 50_000, "10 times R, then 20"),
    "logistic": Work("logistic", (500,), 20_000, "10 times R's glm.fit"),
}


def true_vector(family):
    return np.hstack(list(TRUTH[family].values()))


def draw(family, rng, shape):
    first, second, *_ = truth = true_vector(family)
    if family == "gamma":
        return rng.gamma(first, 1 / second, shape)
    if family == "weibull":
        return second * rng.weibull(first, shape)
    return 1.0 * (rng.random(shape) < special.expit(X @ truth))


def declare(family, y):
    with pm.Model() as model:
        y = pm.Data("values", y)
        if family == "logistic":
            pm.Bernoulli("y", logit_p=X @ pm.Flat("b", shape=5), observed=y)
        else:
            kind = pm.Gamma if family == "gamma" else pm.Weibull
            kind("y", pm.HalfFlat("alpha"), pm.HalfFlat("beta"), observed=y)
    return model


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (
        20 if sys.platform == "darwin" else 10
    )


def ours(family, sizes, replicates):
    """Return the seconds, the CPU seconds and the memory above the imports."""
    model = declare(family, draw(family, np.random.default_rng(0), sizes[-1]))
    simulate, before = ppmle.simulate, peak_megabytes()
    began, spent = time.perf_counter(), time.process_time()
    study = simulate(model, TRUTH[family], n=sizes, replicates=replicates, progress=False)
    errors = study.se
    measured = time.perf_counter() - began, time.process_time() - spent, peak_megabytes() - before
    assert all(np.isfinite(error.values).mean() > 0.99 for error in errors.values())
    return measured


def in_fresh_process(*arguments):
    # A spawned process would inherit this one's peak memory, and so hide its own.
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(ours, *arguments).result()


def by_hand(family, y):
    """Return the estimates and their information, by four Newton steps on the whole batch."""
    n, truth = y.shape[1], true_vector(family)
    if family == "gamma":
        mean = y.mean(1)
        gap = np.log(mean) - np.log(y).mean(1)
        a = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(4):
            a -= (np.log(a) - special.digamma(a) - gap) / (1 / a - special.polygamma(1, a))
        b = a / mean
        return (a, b), n * np.array([[special.polygamma(1, a), -1 / b], [-1 / b, a / b**2]]).T
    if family == "weibull":
        logs, a = np.log(y), np.full(len(y), truth[0])
        for _ in range(4):
            powers = np.exp(a[:, None] * logs)
            total, weighted = powers.sum(1), powers * logs
            centre = weighted.sum(1) / total
            spread = np.vecdot(weighted, logs) / total - centre**2
            a += (1 / a + logs.mean(1) - centre) / (1 / a**2 + spread)
        b = (total / n) ** (1 / a)
        m = centre - np.log(b)
        return (a, b), n * np.array(
            [[1 / a**2 + spread + m**2, -a * m / b], [-a * m / b, (a / b) ** 2]]
        ).T
    b, products = np.tile(truth, (len(y), 1)), (X[:, :, None] * X[:, None]).reshape(n, -1)
    for _ in range(4):
        p = 1 / (1 + np.exp(-b @ X.T))
        information = (p * (1 - p) @ products).reshape(-1, 5, 5)
        b += np.linalg.solve(information, ((y - p) @ X)[..., None])[..., 0]
    return b, information


def limit(family, n, count):
    rng, step = np.random.default_rng(0), max(100_000 // n, 1)
    began = time.perf_counter()
    for first in range(0, count, step):
        information = by_hand(family, draw(family, rng, (min(step, count - first), n)))[1]
        np.sqrt(np.linalg.inv(information).diagonal(axis1=1, axis2=2))
    return time.perf_counter() - began


def scipy_loop(family, n, count):
    def loss(u, y):
        if family == "logistic":
            return -stats.bernoulli.logpmf(y, special.expit(X @ u)).sum()
        kind, sign = (stats.gamma, -1) if family == "gamma" else (stats.weibull_min, 1)
        return -kind.logpdf(y, np.exp(u[0]), scale=np.exp(sign * u[1])).sum()

    rng, truth, began = np.random.default_rng(0), true_vector(family), time.perf_counter()
    for _ in range(count):
        start = truth if family == "logistic" else np.log(truth)
        np.sqrt(np.diag(optimize.minimize(loss, start, (draw(family, rng, n),)).hess_inv))
    return time.perf_counter() - began


def find_map_loop(family, n, count):
    """Its first call, which compiles, is left out, and it takes no standard errors."""
    rng = np.random.default_rng(0)
    six = int(pm.__version__.split(".")[0]) >= 6
    options = {"initvals": TRUTH[family], "jitter": False, "return_inferencedata": True}
    with declare(family, draw(family, rng, n)), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for k in range(count + 1):
            if k == 1:
                began = time.perf_counter()
            pm.set_data({"values": draw(family, rng, n)})
            pm.find_MAP(progressbar=False, **(options if six else {"start": TRUTH[family]}))
    return time.perf_counter() - began


R_LOOP = """
a <- commandArgs(TRUE); peer <- a[1]; family <- a[2]
n <- as.integer(a[3]); count <- as.integer(a[4])
truth <- as.numeric(a[-(1:4)]); X <- as.matrix(read.table("X.txt")); set.seed(1)
draw <- switch(family,
  gamma = function() rgamma(n, truth[1], truth[2]),
  weibull = function() rweibull(n, truth[1], truth[2]),
  logistic = function() rbinom(n, 1, plogis(X %*% truth)))
lower <- if (family == "logistic") -Inf else 1e-8
if (peer == "TMB") {
  library(TMB); dyn.load(dynlib("loop"))
  fit <- function(y) {
    f <- MakeADFun(list(family = match(family, c("gamma", "weibull", "logistic")), y = y, X = X),
                   list(p = truth), DLL = "loop", silent = TRUE)
    solve(f$he(nlminb(truth, f$fn, f$gr, f$he, lower = lower)$par))
  }
} else if (family == "logistic") {
  fit <- function(y) chol2inv(glm.fit(X, y, family = binomial())$R)
} else {
  density <- if (family == "gamma") dgamma else dweibull
  fit <- function(y) {
    loss <- function(p) -sum(density(y, p[1], p[2], log = TRUE))
    solve(optimHess(nlminb(truth, loss, lower = lower)$par, loss))
  }
}
invisible(fit(draw()))
cat(system.time(for (i in seq_len(count)) sqrt(diag(fit(draw()))))[["elapsed"]])
"""

TMB_MODEL = """
#include <TMB.hpp>
template<class Type> Type objective_function<Type>::operator()() {
  DATA_INTEGER(family); DATA_VECTOR(y); DATA_MATRIX(X); PARAMETER_VECTOR(p);
  if (family == 1) return -sum(dgamma(y, p(0), Type(1) / p(1), true));
  if (family == 2) return -sum(dweibull(y, p(0), p(1), true));
  vector<Type> eta = X * p;
  return -sum(dbinom_robust(y, Type(1), eta, true));
}
"""


def r_peers(folder, *, tmb):
    """Return the loops that R can run here."""
    if not shutil.which("Rscript"):
        print("R is not installed.")
        return {}
    np.savetxt(folder / "X.txt", X)
    (folder / "loop.R").write_text(R_LOOP)
    (folder / "loop.cpp").write_text(TMB_MODEL)

    def rscript(*arguments):
        command = ["Rscript", *map(str, arguments)]
        return subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True
        ).stdout

    def loop(peer):
        return lambda family, n, count: float(
            rscript("loop.R", peer, family, n, count, *true_vector(family))
        )

    peers, began = {"R": (loop("R"), 200)}, time.perf_counter()
    if tmb and rscript("-e", 'cat(requireNamespace("TMB", quietly = TRUE))') == "TRUE":
        rscript("-e", 'TMB::compile("loop.cpp")')
        print(f"TMB took {time.perf_counter() - began:.0f} s to compile.")
        peers["TMB"] = (loop("TMB"), 100)
    return peers


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "works", nargs="*", default=[*WORKS, "million"], help=f"of {[*WORKS, 'million']}"
    )
    parser.add_argument("--scale", type=float, default=1.0, help="a share of ppmle's replicates")
    parser.add_argument("--skip", nargs="+", default=[], choices=["TMB", "scipy", "find_MAP"])
    given = parser.parse_args()
    if unknown := set(given.works) - {*WORKS, "million"}:
        parser.error(f"unknown work: {', '.join(unknown)}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, PyMC {pm.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        peers = r_peers(Path(folder), tmb="TMB" not in given.skip)
        peers.update(scipy=(scipy_loop, 30), find_MAP=(find_map_loop, 2), limit=(limit, 4000))
        peers = {name: peer for name, peer in peers.items() if name not in given.skip}
        print(
            f"\n| work | ppmle (CPU) | {' | '.join(peers)} | goal |\n"
            + "|---" * (len(peers) + 3)
            + "|"
        )
        each = {}
        for name in (name for name in WORKS if name in given.works):
            work = WORKS[name]
            replicates = max(int(work.replicates * given.scale), 10)
            seconds, cpu, _ = in_fresh_process(work.family, work.sizes, replicates)
            cells = [
                f"{work.family}, n = {list(work.sizes)}, {replicates:,} each",
                f"{seconds:.2f} s ({cpu:.2f})",
            ]
            for peer, (loop, count) in peers.items():
                for n in work.sizes:
                    if (peer, work.family, n) not in each:
                        each[peer, work.family, n] = loop(work.family, n, count) / count
                theirs = replicates * sum(each[peer, work.family, n] for n in work.sizes)
                cells.append(
                    f"{theirs:,.3g} s: {theirs / seconds:,.3g}×"
                    if theirs < 1000
                    else f"{theirs:,.0f} s: {theirs / seconds:,.0f}×"
                )
            print(f"| {' | '.join(cells)} | {work.goal} |", flush=True)
    print("\nEach ratio is that contender's time over ppmle's.")
    if "million" in given.works:
        for replicates in (int(250_000 * given.scale), int(1_000_000 * given.scale)):
            seconds, _, memory = in_fresh_process("gamma", (100,), replicates)
            print(
                f"gamma, n = 100, {replicates:,} replicates: {seconds:.1f} s, "
                f"{1e6 * seconds / replicates:.1f} µs each, {memory:.0f} MB above the imports"
            )


if __name__ == "__main__":
    main()
