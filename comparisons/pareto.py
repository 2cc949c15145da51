"""Pareto incomes: an estimate on the edge of the support, and why curvature misleads there.

    python comparisons/pareto.py

Prints ppmle beside scipy, the closed form and R, and saves pareto.png in comparisons/output/.
The 250 incomes are from R: ``set.seed(1); VGAM::rpareto(250, scale = 250, shape = 2)``.
"""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import ppmle
from ppmle.models import pareto

HERE = Path(__file__).parent
TRUTH = {"alpha": 2.0, "nu": 250.0}
# R 4.2.2: nlminb on the negative log-likelihood, with a penalty of 1e10 outside the support.
FROM_R = [2.267916, 250.919541, 0.1434356, 1536.801, -1540.532]
PENALTY = -1e10


def loglik(x: np.ndarray, alpha: float, nu: float) -> float:
    return len(x) * np.log(alpha * nu**alpha) - (alpha + 1) * np.log(x).sum()


def estimates(x: np.ndarray, fit: ppmle.Fit) -> pd.DataFrame:
    alpha, _, nu = stats.pareto.fit(x, floc=0)
    exact = len(x) / np.log(x / x.min()).sum(), x.min()
    ours = [fit.estimates["alpha"], fit.estimates["nu"], fit.se()["alpha"]]
    heights = [stats.pareto.logpdf(x, a, scale=m).sum() for a, m in ((alpha, nu), TRUTH.values())]
    columns = {
        "ppmle": [*map(float, ours), -fit.loglik, fit.loglik_at(TRUTH)],
        "scipy": [alpha, nu, np.nan, -heights[0], heights[1]],
        "closed form": [*exact, exact[0] / np.sqrt(len(x)), -loglik(x, *exact), loglik(x, **TRUTH)],
        "R": FROM_R,
    }
    return pd.DataFrame(columns, ["alpha", "nu", "SE(alpha)", "-log L", "log L at (2, 250)"])


def penalised_error(fit: ppmle.Fit, step: float) -> float:
    """Return the "standard error" of nu from a second difference across the penalty."""
    alpha, nu = (float(fit.estimates[name]) for name in TRUTH)
    below, at, above = (
        max(fit.loglik_at({"alpha": alpha, "nu": nu + k * step}), PENALTY) for k in (-1, 0, 1)
    )
    return step / np.sqrt(2 * at - below - above)


def explain_the_edge(x: np.ndarray, fit: ppmle.Fit, study: ppmle.Study) -> None:
    n, alpha, nu = len(x), *TRUTH.values()
    print("\nnu has no curvature standard error. A numerical Hessian invents one:")
    for step in (2.7, 0.27, 0.001):
        print(f"  step {step:<5}  SE(nu) {penalised_error(fit, step):.2g}")
    print(
        "One of its three points lies past the least income, so it measures the penalty:\n"
        "it returns step / sqrt(1e10) whatever the data. The often-quoted 2.7e-05 is what\n"
        "a step of about 1% of nu gives. The real spread of the estimate:"
    )
    print(f"  simulated  SD(nu) {float(study.estimates['nu'].std()):.3f}")
    print(f"  exact      SD(nu) {stats.pareto(n * alpha, scale=nu).std():.3f}")
    print("The least of n Pareto values is Pareto with shape n alpha, so it errs by order 1/n.")


def intervals(x: np.ndarray, fit: ppmle.Fit) -> pd.DataFrame:
    n, (alpha, nu) = len(x), (float(fit.estimates[name]) for name in TRUTH)
    table = fit.confint(details=True).drop(columns="estimate")
    table["exact lower"], table["exact upper"] = np.transpose(
        [
            alpha * np.array(stats.chi2.interval(0.95, 2 * n - 2)) / (2 * n),
            [nu * np.exp(-stats.f.ppf(0.95, 2, 2 * n - 2) / ((n - 1) * alpha)), nu],
        ]
    )
    return table


def draw(fit: ppmle.Fit, study: ppmle.Study) -> plt.Figure:
    figure, axes = plt.subplots(2, 3, figsize=(13, 7.5), layout="constrained")
    fit.plot(axes=axes[0, :2])
    fit.plot_profiles(axes=axes[1, :2])

    alphas, nus = np.linspace(1.7, 2.9, 40), np.linspace(248, float(fit.estimates["nu"]), 25)
    heights = [[fit.loglik_at({"alpha": a, "nu": m}) for a in alphas] for m in nus]
    surface = axes[0, 2]
    filled = surface.contourf(alphas, nus, heights, 14, cmap="Blues_r", alpha=0.7)
    figure.colorbar(filled, label="log L")
    fit.contour("alpha", "nu", levels=[0.95]).plot(surface)
    surface.plot(*TRUTH.values(), "k*", markersize=9, label="truth")
    surface.text(2.3, 251.15, "past the least income, L = 0", ha="center", fontsize=9)
    surface.set_ylim(248, 251.5)
    surface.legend(loc="lower right", fontsize=9)

    spread, minimum = axes[1, 2], stats.pareto(fit.nobs * TRUTH["alpha"], scale=TRUTH["nu"])
    spread.hist(
        study.estimates["nu"].values.ravel(), 40, density=True, color="#9db4c9", label="simulated"
    )
    grid = np.linspace(*minimum.ppf([0, 0.999]))
    spread.plot(grid, minimum.pdf(grid), color="#1f5f9e", label="exact")
    spread.set(xlabel="estimate of nu, when nu = 250", ylabel="density")
    spread.legend(frameon=False)
    return figure


def main() -> None:
    x = np.loadtxt(HERE.parent / "tests/data/cases/pareto_income/data.csv", skiprows=1)
    model = pareto(x)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ppmle.PpmleWarning)  # the printed fit says the same
        fit = ppmle.fit(model)
        study = ppmle.simulate(model, TRUTH, replicates=2000, seed=1)
    print(fit, estimates(x, fit).to_string(float_format="{:.7g}".format, na_rep=""), sep="\n\n")
    explain_the_edge(x, fit, study)
    print("\n95% profile intervals. The cut-off at the edge is chi-squared(2).")
    print(intervals(x, fit).to_string(float_format="{:.7g}".format))
    (output := HERE / "output").mkdir(exist_ok=True)
    draw(fit, study).savefig(output / "pareto.png", dpi=110)
    print(f"\nSaved {output / 'pareto.png'}")


if __name__ == "__main__":
    main()
