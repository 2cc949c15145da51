"""How fast ``ppmle.simulate`` is, beside the loops that people write in its place.

    python comparisons/speed_simulation.py [WORK ...] [--scale 0.1]

Every contender draws the data, fits it and takes standard errors. Each runs in a new process, and
is timed from before its own imports; see timing.py. A peer runs fewer replicates: its start-up
(imports and a first fit) counts once, and the time of the rest is scaled up. TMB's compilation is
left out of its time and shown beside it. The limit draws with NumPy and fits by formulas derived
by hand, on one core. Peers that are not installed are skipped.
"""

import argparse
import functools
import os
import platform
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pymc as pm
from timing import Stopwatch, in_new_process, peak_bytes, run

X = np.c_[np.ones(500), np.random.default_rng(0).normal(size=(500, 4))]
TRUTH: dict[str, dict] = {
    "gamma": {"alpha": 2.0, "beta": 0.5},
    "weibull": {"alpha": 1.5, "beta": 3.0},
    "logistic": {"b": np.array([-0.3, 0.5, -0.5, 0.8, 0.0])},
}

MIN_REPLICATES = 10  # however small --scale is
MIN_FINITE_SHARE = 0.99  # of ppmle's standard errors; a run that fails quickly is not quick
NEWTON_STEPS = 4  # for the limit, whose starts are close
BATCH_VALUES = 100_000  # that the limit draws at a time, to stay in the processor's cache

# How many replicates each peer is timed on: a few seconds' worth at most.
PEER_REPLICATES = {"R": 200, "TMB": 100, "scipy": 30, "find_MAP": 2, "limit": 4000}

Peer = Callable[[str, int, int], Sequence[float]]
"""From a family, n and a number of replicates, to the seconds of start-up and of one replicate."""


@dataclass(frozen=True)
class Workload:
    """A study to time: so many replicates at each sample size."""

    family: str
    sizes: tuple[int, ...]
    replicates: int
    goal: str


WORKLOADS = {
    "small": Workload("gamma", (5, 10, 50, 1000), 1000, "10 times as quick as R"),
    "gamma": Workload("gamma", (1000,), 100_000, "100 times R, and within 3 times the limit"),
    "weibull": Workload("weibull", (1000,), 50_000, "10 times R, then 20"),
    "logistic": Workload("logistic", (500,), 20_000, "10 times R's glm.fit"),
}


# The models


def true_vector(family: str) -> np.ndarray:
    return np.hstack(list(TRUTH[family].values()))


def sigmoid(eta: np.ndarray) -> np.ndarray:
    # Not scipy's, which would then be imported before the clock starts.
    return 1 / (1 + np.exp(-eta))


def draw(family: str, rng: np.random.Generator, shape: int | tuple[int, int]) -> np.ndarray:
    truth = TRUTH[family]
    if family == "gamma":
        return rng.gamma(truth["alpha"], 1 / truth["beta"], shape)
    if family == "weibull":
        return truth["beta"] * rng.weibull(truth["alpha"], shape)
    successes = rng.random(shape) < sigmoid(X @ truth["b"])
    return successes.astype(float)


def declare(family: str, values: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        y = pm.Data("values", values)
        if family == "logistic":
            pm.Bernoulli("y", logit_p=X @ pm.Flat("b", shape=X.shape[1]), observed=y)
        else:
            distribution = pm.Gamma if family == "gamma" else pm.Weibull
            distribution("y", pm.HalfFlat("alpha"), pm.HalfFlat("beta"), observed=y)
    return model


def time_ppmle(family: str, sizes: list[int], replicates: int) -> tuple[float, float, float]:
    """Return the seconds, the CPU seconds, and the MB of memory above PyMC and the model."""
    model = declare(family, draw(family, np.random.default_rng(0), sizes[-1]))
    memory_before = peak_bytes()
    clock = Stopwatch()
    import ppmle

    study = ppmle.simulate(model, TRUTH[family], n=sizes, replicates=replicates, progress=False)
    errors = study.se
    seconds = clock.seconds()
    cpu_seconds = clock.cpu_seconds()
    megabytes = (peak_bytes() - memory_before) / 2**20
    assert all(np.isfinite(error.values).mean() > MIN_FINITE_SHARE for error in errors.values())
    return seconds, cpu_seconds, megabytes


# The limit. Each fit takes data of shape (replicates, n), and returns the information matrices at
# the estimates, of shape (replicates, parameters, parameters).


def fit_gamma(y: np.ndarray) -> np.ndarray:
    """Solve log(a) - digamma(a) = log(mean y) - mean(log y) for the shape a."""
    from scipy.special import digamma, polygamma

    mean = y.mean(1)
    gap = np.log(mean) - np.log(y).mean(1)
    a = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(NEWTON_STEPS):
        a -= (np.log(a) - digamma(a) - gap) / (1 / a - polygamma(1, a))
    b = a / mean
    per_row = np.array([[polygamma(1, a), -1 / b], [-1 / b, a / b**2]])
    return y.shape[1] * per_row.T


def fit_weibull(y: np.ndarray) -> np.ndarray:
    """Maximise the profile likelihood of the shape a; the scale b then has a closed form."""
    replicates, n = y.shape
    logs = np.log(y)
    a = np.full(replicates, TRUTH["weibull"]["alpha"])
    for _ in range(NEWTON_STEPS):
        # The mean and variance of log y, with weights y^a.
        powers = np.exp(a[:, None] * logs)
        total = powers.sum(1)
        weighted = powers * logs
        mean = weighted.sum(1) / total
        variance = np.vecdot(weighted, logs) / total - mean**2
        a += (1 / a + logs.mean(1) - mean) / (1 / a**2 + variance)
    b = (total / n) ** (1 / a)
    shift = mean - np.log(b)
    cross = -a * shift / b
    per_row = np.array([[1 / a**2 + variance + shift**2, cross], [cross, (a / b) ** 2]])
    return n * per_row.T


def fit_logistic(y: np.ndarray) -> np.ndarray:
    """Take Newton steps from the true coefficients."""
    rows, columns = X.shape
    b = np.tile(TRUTH["logistic"]["b"], (len(y), 1))
    outer_products = (X[:, :, None] * X[:, None]).reshape(rows, -1)
    for _ in range(NEWTON_STEPS):
        p = sigmoid(b @ X.T)
        information = (p * (1 - p) @ outer_products).reshape(-1, columns, columns)
        score = (y - p) @ X
        b += np.linalg.solve(information, score[..., None])[..., 0]
    return information


HAND_FITS = {"gamma": fit_gamma, "weibull": fit_weibull, "logistic": fit_logistic}


# The peers in Python


def time_loop(
    clock: Stopwatch, replicate: Callable[[int], None], count: int
) -> tuple[float, float]:
    """Return the seconds to the end of a first replicate, and those of each of ``count`` more."""
    replicate(1)
    startup = clock.seconds()
    replicate(count)
    return startup, (clock.seconds() - startup) / count


def time_limit(family: str, n: int, count: int) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    batch = max(BATCH_VALUES // n, 1)

    def replicate(times: int) -> None:
        for first in range(0, times, batch):
            y = draw(family, rng, (min(batch, times - first), n))
            covariances = np.linalg.inv(HAND_FITS[family](y))
            np.sqrt(covariances.diagonal(axis1=1, axis2=2))

    return time_loop(Stopwatch(), replicate, count)


def time_scipy(family: str, n: int, count: int) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    truth = true_vector(family)
    start = truth if family == "logistic" else np.log(truth)
    clock = Stopwatch()
    from scipy import optimize, special, stats

    def loss(u: np.ndarray, y: np.ndarray) -> float:
        if family == "gamma":
            return -stats.gamma.logpdf(y, np.exp(u[0]), scale=np.exp(-u[1])).sum()
        if family == "weibull":
            return -stats.weibull_min.logpdf(y, np.exp(u[0]), scale=np.exp(u[1])).sum()
        return -stats.bernoulli.logpmf(y, special.expit(X @ u)).sum()

    def replicate(times: int) -> None:
        for _ in range(times):
            result = optimize.minimize(loss, start, args=(draw(family, rng, n),))
            np.sqrt(np.diag(result.hess_inv))

    return time_loop(clock, replicate, count)


def time_find_map(family: str, n: int, count: int) -> tuple[float, float]:
    """Time ``pm.find_MAP``, which takes no standard errors."""
    rng = np.random.default_rng(0)
    model = declare(family, draw(family, rng, n))
    if pm.__version__.startswith("5."):
        options: dict = {"start": TRUTH[family]}
    else:
        options = {"initvals": TRUTH[family], "jitter": False, "return_inferencedata": True}

    def replicate(times: int) -> None:
        for _ in range(times):
            pm.set_data({"values": draw(family, rng, n)})
            pm.find_MAP(progressbar=False, **options)

    with model, warnings.catch_warnings(action="ignore"):
        return time_loop(Stopwatch(), replicate, count)


# The peers in R

R_LOOP = """
arguments <- commandArgs(TRUE)
peer <- arguments[1]
family <- arguments[2]
n <- as.integer(arguments[3])
count <- as.integer(arguments[4])
truth <- as.numeric(arguments[-(1:4)])
X <- as.matrix(read.table("X.txt"))
set.seed(1)
began <- proc.time()[["elapsed"]]
draw <- switch(family,
  gamma = function() rgamma(n, truth[1], truth[2]),
  weibull = function() rweibull(n, truth[1], truth[2]),
  logistic = function() rbinom(n, 1, plogis(X %*% truth)))
lower <- if (family == "logistic") -Inf else 1e-8
if (peer == "TMB") {
  library(TMB)
  dyn.load(dynlib("loop"))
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
startup <- proc.time()[["elapsed"]] - began
looping <- system.time(for (i in seq_len(count)) sqrt(diag(fit(draw()))))[["elapsed"]]
cat(startup, looping / count)
"""

TMB_MODEL = """
#include <TMB.hpp>
template<class Type> Type objective_function<Type>::operator()() {
  DATA_INTEGER(family);
  DATA_VECTOR(y);
  DATA_MATRIX(X);
  PARAMETER_VECTOR(p);
  if (family == 1) return -sum(dgamma(y, p(0), Type(1) / p(1), true));
  if (family == 2) return -sum(dweibull(y, p(0), p(1), true));
  vector<Type> eta = X * p;
  return -sum(dbinom_robust(y, Type(1), eta, true));
}
"""


def rscript(folder: Path, *arguments: object) -> str:
    return run(["Rscript", *map(str, arguments)], cwd=folder)


def time_r(folder: Path, peer: str, family: str, n: int, count: int) -> list[float]:
    output = rscript(folder, "loop.R", peer, family, n, count, *true_vector(family))
    return [float(word) for word in output.split()]


def r_peers(folder: Path, *, tmb: bool) -> dict[str, Peer]:
    """Prepare in ``folder`` the loops that R can run here."""
    if not shutil.which("Rscript"):
        print("R is not installed.")
        return {}
    np.savetxt(folder / "X.txt", X)
    (folder / "loop.R").write_text(R_LOOP)
    (folder / "loop.cpp").write_text(TMB_MODEL)
    peers: dict[str, Peer] = {"R": functools.partial(time_r, folder, "R")}
    if tmb and rscript(folder, "-e", 'cat(requireNamespace("TMB", quietly = TRUE))') == "TRUE":
        began = time.perf_counter()
        rscript(folder, "-e", 'TMB::compile("loop.cpp")')
        print(f"TMB took {time.perf_counter() - began:.0f} s to compile.")
        peers["TMB"] = functools.partial(time_r, folder, "TMB")
    return peers


# The report


def available_peers(folder: Path, skip: Sequence[str]) -> dict[str, Peer]:
    """Return the peers, each remembering its times for the workloads that share a size."""
    peers = r_peers(folder, tmb="TMB" not in skip)
    peers["scipy"] = functools.partial(in_new_process, time_scipy)
    peers["find_MAP"] = functools.partial(in_new_process, time_find_map)
    peers["limit"] = functools.partial(in_new_process, time_limit)
    return {name: functools.cache(peer) for name, peer in peers.items() if name not in skip}


def peer_seconds(name: str, peer: Peer, workload: Workload, replicates: int) -> float:
    """Return how long a peer would take over a whole study, starting up once."""
    timings = [peer(workload.family, n, PEER_REPLICATES[name]) for n in workload.sizes]
    startups, per_replicate = zip(*timings)
    return startups[0] + replicates * sum(per_replicate)


def ratio_cell(theirs: float, ours: float) -> str:
    """Return a peer's seconds and their ratio to ppmle's, to three digits but with no exponent."""
    seconds, ratio = (f"{x:.3g}" if x < 1000 else f"{x:,.0f}" for x in (theirs, theirs / ours))
    return f"{seconds} s: {ratio}×"


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def report_workloads(workloads: Sequence[Workload], peers: dict[str, Peer], scale: float) -> None:
    headings = ["work", "ppmle (CPU)", *peers, "goal"]
    print()
    print_row(headings)
    print("|---" * len(headings) + "|")
    for workload in workloads:
        replicates = max(int(workload.replicates * scale), MIN_REPLICATES)
        seconds, cpu, _ = in_new_process(time_ppmle, workload.family, workload.sizes, replicates)
        cells = [
            f"{workload.family}, n = {list(workload.sizes)}, {replicates:,} each",
            f"{seconds:.2f} s ({cpu:.2f})",
        ]
        for name, peer in peers.items():
            cells.append(ratio_cell(peer_seconds(name, peer, workload, replicates), seconds))
        print_row([*cells, workload.goal])
    print("\nEach ratio is that contender's time over ppmle's.")


def report_million(scale: float) -> None:
    """Show how time and memory grow with the number of replicates."""
    for replicates in (int(250_000 * scale), int(1_000_000 * scale)):
        seconds, _, memory = in_new_process(time_ppmle, "gamma", [100], replicates)
        print(
            f"gamma, n = 100, {replicates:,} replicates: {seconds:.1f} s, "
            f"{1e6 * seconds / replicates:.1f} µs each, {memory:.0f} MB above PyMC and the model"
        )


def main() -> None:
    known = [*WORKLOADS, "million"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("works", nargs="*", default=known, help=f"of {known}")
    parser.add_argument("--scale", type=float, default=1.0, help="a share of ppmle's replicates")
    parser.add_argument("--skip", nargs="+", default=[], choices=["TMB", "scipy", "find_MAP"])
    options = parser.parse_args()
    unknown = [name for name in options.works if name not in known]
    if unknown:
        parser.error(f"unknown work: {', '.join(unknown)}")

    print(f"{platform.machine()}, {os.cpu_count()} cores, PyMC {pm.__version__}")
    workloads = [workload for name, workload in WORKLOADS.items() if name in options.works]
    with tempfile.TemporaryDirectory() as folder:
        report_workloads(workloads, available_peers(Path(folder), options.skip), options.scale)
    if "million" in options.works:
        report_million(options.scale)


if __name__ == "__main__":
    main()
