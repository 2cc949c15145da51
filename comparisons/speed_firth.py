"""How fast a study of Firth's logistic regression is, beside a loop over R's brglm2.

    python comparisons/speed_firth.py [--replicates 10000]

Both draw the data, fit it and take standard errors, each in a new process and with its own imports
counted; see timing.py. ppmle also measures the coverage of its profile intervals, as by default. R
runs fewer replicates: its start-up counts once, and the time of the rest is scaled up.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pymc as pm
from timing import Stopwatch, in_new_process, run

TRUTH = [-0.3, 1.0, -1.0]
SIZES = (30, 200)
R_REPLICATES = 300

R_LOOP = """
arguments <- commandArgs(TRUE)
library(brglm2)
x <- as.matrix(read.csv(arguments[1], header = FALSE))
p <- plogis(x %*% as.numeric(arguments[-(1:2)]))
once <- function() {
    y <- rbinom(nrow(x), 1, p)
    sqrt(diag(vcov(glm(y ~ x - 1, binomial(), method = "brglmFit", type = "AS_mean"))))
}
set.seed(0)
first <- once()
start_up <- proc.time()[["elapsed"]]
count <- as.integer(arguments[2])
errors <- replicate(count, once())
cat(start_up, (proc.time()[["elapsed"]] - start_up) / count)
"""


def design(n: int) -> np.ndarray:
    return np.c_[np.ones(n), np.random.default_rng(0).normal(size=(n, len(TRUTH) - 1))]


def time_ppmle(n: int, replicates: int) -> tuple[float, float]:
    """Return the seconds and the CPU seconds."""
    with pm.Model() as model:
        predictor = design(n) @ pm.Flat("b", shape=len(TRUTH))
        pm.Bernoulli("y", logit_p=predictor, observed=np.arange(n) % 2)
    clock = Stopwatch()
    import ppmle

    study = ppmle.simulate(
        model, {"b": TRUTH}, replicates=replicates, estimators="firth", progress=False
    )
    errors = study.se["b"].values
    seconds = clock.seconds(), clock.cpu_seconds()
    assert np.isfinite(errors).all()
    return seconds


def time_brglm2(n: int, replicates: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "loop.R")
        script.write_text(R_LOOP)
        table = Path(folder, "design.csv")
        np.savetxt(table, design(n), delimiter=",")
        printed = run(["Rscript", str(script), str(table), str(R_REPLICATES), *map(str, TRUTH)])
    start_up, each = map(float, printed.split())
    return start_up + each * replicates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=10_000)
    replicates = parser.parse_args().replicates
    for n in SIZES:
        seconds, cpu_seconds = in_new_process(time_ppmle, n, replicates)
        peer = time_brglm2(n, replicates)
        print(
            f"n = {n}: ppmle {seconds:.2f} s ({cpu_seconds:.2f} s of CPU), brglm2 {peer:.1f} s: "
            f"{peer / seconds:.0f} times as quick (goal 10)"
        )


if __name__ == "__main__":
    main()
