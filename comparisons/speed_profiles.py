"""All eight profile intervals of a negative binomial regression, against bbmle's ``confint``.

    python comparisons/speed_profiles.py

Needs R with bbmle. Each side is timed in a new process from the declared model: loading ppmle or
bbmle, the fit and the intervals all count; see timing.py. Exits with 1 if ppmle is the slower.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from timing import Stopwatch, in_new_process, run

CASE = Path(__file__).resolve().parents[1] / "tests" / "data" / "cases" / "negbin_quine"
REPEATS = 3  # the median of these is reported

# It prints the seconds, and then the limits row by row.
R_PROGRAM = """
quine <- read.csv(commandArgs(TRUE)[1])
X <- model.matrix(days ~ ., quine)
loss <- function(v) {
  -sum(dnbinom(quine$days, mu = exp(drop(X %*% v[-length(v)])), size = v[length(v)], log = TRUE))
}
start <- setNames(c(log(mean(quine$days)), rep(0, ncol(X) - 1), 1), paste0("v", 0:ncol(X)))
spent <- system.time({
  suppressMessages(library(bbmle))
  parnames(loss) <- names(start)
  fit <- suppressWarnings(mle2(loss, start, vecpar = TRUE))
  limits <- suppressWarnings(confint(fit, quietly = TRUE))
})
cat(spent[["elapsed"]], format(t(limits), digits = 15), "\\n")
"""


def quine_model() -> pm.Model:
    quine = pd.read_csv(CASE / "data.csv")
    design = np.column_stack([np.ones(len(quine)), quine.drop(columns="days")])
    with pm.Model() as model:
        mu = pm.math.exp(design @ pm.Flat("beta", shape=design.shape[1]))
        pm.NegativeBinomial("days", mu=mu, alpha=pm.HalfFlat("alpha"), observed=quine["days"])
    return model


def time_ppmle() -> list[float]:
    """Return the seconds, and then the limits row by row."""
    model = quine_model()
    clock = Stopwatch()
    import ppmle

    limits = ppmle.fit(model, check=False).confint()
    return [clock.seconds(), *limits.to_numpy().ravel()]


def time_bbmle() -> list[float]:
    """Return the seconds, and then the limits row by row."""
    output = run(["Rscript", "-", str(CASE / "data.csv")], input=R_PROGRAM)
    return [float(word) for word in output.split()]


def main() -> int:
    if shutil.which("Rscript") is None:
        sys.exit("This needs R with bbmle: on Debian, the package r-cran-bbmle.")
    reference = json.loads((CASE / "expected.json").read_text())["profile95"]
    exact = np.vstack(list(reference.values())).ravel()
    runs = {
        "ppmle": np.array([in_new_process(time_ppmle) for _ in range(REPEATS)]),
        "bbmle": np.array([time_bbmle() for _ in range(REPEATS)]),
    }
    seconds = {}
    for name, results in runs.items():
        seconds[name] = np.median(results[:, 0])
        error = np.abs(results[0, 1:] - exact).max()
        print(f"{name}  {seconds[name]:.3f} s   largest error in a limit {error:.1e}")
    ratio = seconds["ppmle"] / seconds["bbmle"]
    print(f"ppmle / bbmle: {ratio:.3f}")
    return 0 if ratio < 1 else 1


if __name__ == "__main__":
    sys.exit(main())
