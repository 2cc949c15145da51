"""The sampling distributions of the score and of the maximum-likelihood estimate.

    python comparisons/sampling_distributions.py [--output FOLDER]

Prints ppmle's figures beside the closed forms, scipy's and, if it is installed, R's fits of the
same data; saves the plots; and exits with 1 if any of them disagree.
"""

import argparse
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats

import ppmle

ALPHA = 2.0
BETA = 0.5
SIZES = [5, 10, 50, 1000]
REPLICATES = 1000
REFITTED = 3  # replicates at each size that scipy and R fit too

MONTE_CARLO_ERRORS = 4  # a simulated figure is this far out by chance once in 16,000
ROUNDING_ERROR = 1e-7  # stands in for the Monte Carlo error of a figure that has none
PEER_TOLERANCE = 1e-4  # relative; nlminb stops at about five digits

R_FITS = """
fit <- function(line) {
  x <- scan(text = line, quiet = TRUE)
  exp(nlminb(log(c(2, 0.5)), function(p) -sum(dgamma(x, exp(p[1]), exp(p[2]), log = TRUE)))$par)
}
cat(sapply(readLines("stdin"), fit))
"""


def random_scores(folder: Path, n: int = 10) -> bool:
    """For Normal(mu, 1) the score is n (mean - mu): a line of slope -n, at a random height."""
    with pm.Model() as model:
        pm.Normal("x", pm.Flat("mu"), 1.0, observed=np.zeros(n))
    study = ppmle.simulate(model, {"mu": 0.0}, replicates=REPLICATES, seed=1)
    study.plot("scores").savefig(folder / "random_scores.png", dpi=120)

    row = study.summary().loc[n, "mu"]
    scores = study.scores["mu"].values[0]
    # Each line passes through its score at the truth, and through zero at its estimate.
    slopes = -scores / study.estimates["mu"].values[0]
    table = pd.DataFrame(
        [
            [row["score_mean"], row["score_mean_mcse"], 0.0],
            [row["score_var"], row["score_var_mcse"], n],
            [slopes.min(), np.nan, -n],
            [slopes.max(), np.nan, -n],
        ],
        ["mean at the truth", "variance at the truth", "steepest slope", "gentlest slope"],
        ["ppmle", "Monte Carlo error", "closed form"],
    )
    print(f"The score of Normal(mu, 1), n = {n}, over {REPLICATES:,} samples\n")
    print(table.to_string(na_rep=""), end="\n\n")
    gaps = (table["ppmle"] - table["closed form"]).abs()
    allowed = MONTE_CARLO_ERRORS * table["Monte Carlo error"].fillna(ROUNDING_ERROR)
    return bool((gaps < allowed).all())


def fits_in_r(samples: list[np.ndarray]) -> np.ndarray:
    """Return R's estimates of alpha and beta, with a row for each sample."""
    text = "".join(" ".join(map(str, x.tolist())) + "\n" for x in samples)
    done = subprocess.run(
        ["Rscript", "-e", R_FITS], input=text, capture_output=True, text=True, check=True
    )
    return np.array(done.stdout.split(), float).reshape(-1, 2)


def gamma_estimates(folder: Path) -> bool:
    """Run the gamma study, and return whether the theory and the peers agree with it."""
    model = ppmle.models.gamma(np.array([1.0, 2.0, 4.0]))  # only its form matters
    truth = {"alpha": ALPHA, "beta": BETA}
    study = ppmle.simulate(model, truth, n=SIZES, replicates=REPLICATES, seed=1)
    for kind in ("histogram", "qq", "coverage"):
        study.plot(kind).savefig(folder / f"gamma_{kind}.png", dpi=120)
    print(f"Gamma({ALPHA:g}, rate {BETA:g})\n\n{study}\n")

    matches_theory = compare_with_limit(study)
    matches_peers = compare_with_peers(study)
    check = study.check()
    print(check)
    return matches_theory and matches_peers and check.agrees


def compare_with_limit(study: ppmle.Study) -> bool:
    """Print the spread of the estimates; return whether its limit is the closed form's."""
    information = [[special.polygamma(1, ALPHA), -1 / BETA], [-1 / BETA, ALPHA / BETA**2]]
    variances_for_one_row = np.diag(np.linalg.inv(information))
    closed_form = np.sqrt(np.outer(1 / np.array(SIZES), variances_for_one_row)).ravel()
    table = study.summary()[["sd", "sd_mcse", "ks", "limit_sd"]].assign(closed_form=closed_form)
    print("The spread beside the normal limit's; ks is the distance from that limit\n")
    print(table.to_string(float_format="{:.4f}".format), end="\n\n")
    return np.allclose(table["limit_sd"], closed_form)


def compare_with_peers(study: ppmle.Study) -> bool:
    """Print the first replicates as scipy and R fit them; return whether they agree with ppmle."""
    names = ["alpha", "beta"]
    index = pd.MultiIndex.from_product([SIZES, range(REFITTED)], names=["n", "replicate"])
    samples = [study.data(replicate, n)["x"] for n, replicate in index]
    shape, _, scale = np.transpose([stats.gamma.fit(x, floc=0) for x in samples])
    fits = {
        "ppmle": study.estimates.to_dataframe().loc[index, names].to_numpy(),
        "scipy": np.c_[shape, 1 / scale],
    }
    if shutil.which("Rscript"):
        fits["R"] = fits_in_r(samples)
    tables = {peer: pd.DataFrame(values, index, names) for peer, values in fits.items()}
    print(f"The first replicates, fitted by each\n\n{pd.concat(tables, axis=1)}\n")
    return all(np.allclose(values, fits["ppmle"], rtol=PEER_TOLERANCE) for values in fits.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "output")
    folder = parser.parse_args().output
    folder.mkdir(parents=True, exist_ok=True)
    agreed = [random_scores(folder), gamma_estimates(folder)]
    print(f"\nPlots are in {folder}")
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    raise SystemExit(main())
