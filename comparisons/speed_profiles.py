"""All eight profile intervals of a negative binomial regression, against bbmle's ``confint``.

    python comparisons/speed_profiles.py

Needs R with bbmle. Each side is timed from a finished fit, in processor time. Exits with 1 if
ppmle is the slower.
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import ppmle
from ppmle.models import negative_binomial_regression

CASE = Path(__file__).parents[1] / "tests" / "data" / "cases" / "negbin_quine"
REPEATS = 3

# It prints a line for each repeat: the seconds, and then the limits row by row.
R_PROGRAM = """
suppressMessages(library(bbmle))
arguments <- commandArgs(TRUE)
quine <- read.csv(arguments[1])
X <- model.matrix(days ~ ., quine)
loss <- function(v) {
  -sum(dnbinom(quine$days, mu = exp(drop(X %*% v[-length(v)])), size = v[length(v)], log = TRUE))
}
start <- setNames(c(log(mean(quine$days)), rep(0, ncol(X) - 1), 1), paste0("v", 0:ncol(X)))
parnames(loss) <- names(start)
fit <- suppressWarnings(mle2(loss, start, vecpar = TRUE))
for (i in seq_len(as.integer(arguments[2]))) {
  spent <- system.time(limits <- suppressWarnings(confint(fit, quietly = TRUE)))
  cat(spent[["user.self"]] + spent[["sys.self"]], format(t(limits), digits = 15), "\\n")
}
"""


def with_ppmle() -> np.ndarray:
    model, runs = negative_binomial_regression(pd.read_csv(CASE / "data.csv"), "days ~ ."), []
    for _ in range(REPEATS):
        fit = ppmle.fit(model, check=False)
        began = time.process_time()
        limits = fit.confint().to_numpy()
        runs.append([time.process_time() - began, *limits.ravel()])
    return np.array(runs)


def with_bbmle() -> np.ndarray:
    command = ["Rscript", "-", str(CASE / "data.csv"), str(REPEATS)]
    done = subprocess.run(command, input=R_PROGRAM, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"R failed:\n{done.stderr}")
    return np.loadtxt(done.stdout.splitlines())


def main() -> None:
    if shutil.which("Rscript") is None:
        sys.exit("This needs R with bbmle: on Debian, the package r-cran-bbmle.")
    reference = json.loads((CASE / "expected.json").read_text())["profile95"]
    exact, seconds = np.vstack(list(reference.values())).ravel(), {}
    for name, runs in (("ppmle", with_ppmle()), ("bbmle", with_bbmle())):
        seconds[name], error = np.median(runs[:, 0]), np.abs(runs[0, 1:] - exact).max()
        print(f"{name}  {seconds[name]:.3f} s   largest error in a limit {error:.1e}")
    ratio = seconds["ppmle"] / seconds["bbmle"]
    print(f"ppmle / bbmle: {ratio:.3f}")
    sys.exit(int(ratio >= 1))


if __name__ == "__main__":
    main()
