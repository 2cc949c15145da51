"""Times fits of recursions and differential equations beside the packages made for each.

    python comparisons/speed_loops.py [garch] [study] [hmm] [ode] [first]

It needs arch and hmmlearn; for "ode", R with deSolve; and for "first", CmdStan. Each time is
processor time. ppmle's includes every start, the verdict and the standard errors, with check=False.
Both sides run once before they are timed, and the median of three runs is taken; except in "first",
which times a new process with an empty cache, and in "study", which runs once.
"""

import resource
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy import integrate, optimize
from timing import Stopwatch, in_new_process, run

CASES = Path(__file__).parents[1] / "tests" / "data" / "cases"
RETURNS = pd.read_csv(CASES / "garch_dax" / "data.csv")["ret"].to_numpy()
WAITING = pd.read_csv(CASES / "hmm_faithful" / "data.csv")["waiting"].to_numpy(float)
PELTS = pd.read_csv(CASES / "ode_lynx_hare" / "data.csv")[["hare", "lynx"]].to_numpy()
YEARS = np.arange(len(PELTS), dtype=float)
RATES = np.array([1.0, 0.05, 1.0, 0.05])  # the centres of the priors, where both sides start

STAN_GARCH = """
data { int n; vector[n] y; }
parameters { real mu; real<lower=0> omega; real<lower=0, upper=1> alpha;
  real<lower=0, upper=1 - alpha> beta; }
model {
  vector[n] h;
  h[1] = omega + (alpha + beta) * variance(y);
  for (t in 2:n) h[t] = omega + alpha * square(y[t - 1] - mu) + beta * h[t - 1];
  y ~ normal(mu, sqrt(h));
}
"""

R_PREDATION = """
library(deSolve)
pelts <- as.matrix(read.csv(commandArgs(TRUE)[1])[c("hare", "lynx")])
slopes <- function(t, y, p) list(c((p[1] - p[2] * y[2]) * y[1], (p[4] * y[1] - p[3]) * y[2]))
loss <- function(logs) {
  x <- exp(logs)
  path <- ode(x[5:6], seq_len(nrow(pelts)) - 1, slopes, x[1:4])[, -1]
  total <- -sum(dlnorm(t(pelts), log(t(path)), x[7:8], TRUE))
  if (is.finite(total)) total else 1e10
}
start <- log(c(1, 0.05, 1, 0.05, pelts[1, ], 0.4, 0.4))
cat(median(replicate(4, sum(system.time(nlminb(start, loss))[1:2]))[-1]))
"""


def seconds(work: Callable[[], Any], runs: int = 3) -> float:
    """Return the median processor time of some runs, after one more that is not timed."""
    times = []
    for _ in range(runs + (runs > 1)):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return statistics.median(times[-runs:])


def report(name: str, ours: float, theirs: float, peer: str, goal: float) -> None:
    """Print one comparison."""
    ratio = ours / theirs
    print(f"{name:34}{ours:7.2f} s  {peer} {theirs:.3f} s  ratio {ratio:.2f} (goal {goal:.2g})")


def fitted(model: pm.Model) -> Any:
    """Fit a model, and return its standard errors."""
    import ppmle

    return ppmle.fit(model, check=False).se()


def predation(y: Any, t: Any, p: Any) -> list[Any]:
    """Return the slopes of Lotka and Volterra's equations."""
    return [(p[0] - p[1] * y[1]) * y[0], (p[3] * y[0] - p[2]) * y[1]]


def predation_model() -> pm.Model:
    """Return the model of the pelts."""
    equation = pm.ode.DifferentialEquation(predation, YEARS, n_states=2, n_theta=4)
    with pm.Model() as model:
        path = equation(
            y0=pm.LogNormal("y0", np.log(10), 1, shape=2), theta=pm.Exponential("rates", 1 / RATES)
        )
        pm.LogNormal(
            "pelts", pm.math.log(path), pm.LogNormal("sigma", -1, 1, shape=2), observed=PELTS
        )
    return model


def garch() -> None:
    """One GARCH fit, and one of the asymmetric model with t errors."""
    from arch import arch_model

    from ppmle import models

    x = np.r_[RETURNS, RETURNS[::-1]][:2500]
    for name, extended in {"GARCH": False, "GJR-t": True}.items():
        model = models.garch(x, asymmetric=extended, student_t=extended)
        peer = arch_model(x, o=int(extended), dist="t" if extended else "normal")
        ours = seconds(lambda: fitted(model))  # noqa: B023
        theirs = seconds(lambda: peer.fit(disp="off").std_err)  # noqa: B023
        report(f"{name}, 2,500 steps", ours, theirs, "arch", 40)


def study() -> None:
    """Draw and fit 2,000 series."""
    from arch import arch_model

    import ppmle

    truth = {"mu": 0.0, "omega": 0.1, "alpha": 0.1, "beta": 0.8}
    model = ppmle.models.garch(RETURNS[:1000])
    fitted(model)

    def loop() -> None:
        generator = arch_model(None)
        for _ in range(2000):
            x = generator.simulate(list(truth.values()), 1000, burn=0)["data"]
            arch_model(x).fit(disp="off").std_err  # noqa: B018

    ours = seconds(lambda: ppmle.simulate(model, truth, replicates=2000, progress=False), 1)
    report("2,000 GARCH series of 1,000", ours, seconds(loop, 1), "arch", 0.5)


def hmm() -> None:
    """Hidden Markov models, against EM from five starts."""
    from hmmlearn.hmm import GaussianHMM

    from ppmle import models

    for states in (2, 3):
        model = models.hidden_markov(WAITING, states)
        peers = [
            {"n_components": states, "n_iter": 1000, "tol": 1e-6, "random_state": k}
            for k in range(5)
        ]
        ours = seconds(lambda: fitted(model))  # noqa: B023
        theirs = seconds(lambda: [GaussianHMM(**x).fit(WAITING[:, None]) for x in peers])  # noqa: B023
        report(f"Hidden Markov, {states} states", ours, theirs, "hmmlearn", 10)


def ode() -> None:
    """Lotka-Volterra, against one start of L-BFGS-B on odeint, and of nlminb on deSolve."""

    def loss(logs: np.ndarray) -> float:
        rates, y0, sigma = np.split(np.exp(logs), [4, 6])
        z = np.log(PELTS / integrate.odeint(predation, y0, YEARS, (rates,))) / sigma
        return float(np.nan_to_num((z**2 / 2 + np.log(sigma)).sum(), nan=1e10))

    start = np.log(np.r_[RATES, PELTS[0], 0.4, 0.4])
    model = predation_model()
    theirs = seconds(lambda: optimize.minimize(loss, start, method="L-BFGS-B"))
    ours = seconds(lambda: fitted(model))
    report("Lotka-Volterra", ours, theirs, "scipy", 3)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ode.R").write_text(R_PREDATION, encoding="utf-8")
        output = run(["Rscript", "ode.R", str(CASES / "ode_lynx_hare" / "data.csv")], cwd=folder)
    report("Lotka-Volterra", ours, float(output.split()[-1]), "deSolve", 3)


def first_fit(name: str) -> float:
    """Return the time of a first fit, with imports and compiling."""
    equations = predation_model() if name == "Lotka-Volterra" else None
    clock = Stopwatch()
    from ppmle import models

    builders = {
        "GARCH": lambda: models.garch(RETURNS),
        "hidden Markov": lambda: models.hidden_markov(WAITING),
    }
    fitted(equations or builders[name]())
    return clock.cpu_seconds()


def first() -> None:
    """First answers with an empty cache, against Stan's for GARCH, the least of its three."""
    from cmdstanpy import CmdStanModel

    def children() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "garch.stan")
        source.write_text(STAN_GARCH, encoding="utf-8")
        began = children()
        CmdStanModel(stan_file=source).optimize({"n": len(RETURNS), "y": RETURNS}, seed=1)
        theirs = children() - began
        for name in ("GARCH", "hidden Markov", "Lotka-Volterra"):
            empty = {"NUMBA_CACHE_DIR": str(Path(folder, name))}
            ours = in_new_process(first_fit, name, environment=empty)
            report(f"First answer, {name}", ours, theirs, "Stan", 1 / 3)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    benchmarks = {function.__name__: function for function in (garch, study, hmm, ode, first)}
    for chosen in sys.argv[1:] or benchmarks:
        benchmarks[chosen]()
