"""Pareto incomes: an estimate on the edge of the support, and why curvature misleads there.

    python comparisons/pareto.py

Prints ppmle beside scipy, the closed form and R, and saves pareto.png in comparisons/output/.
The 250 incomes are from R: ``set.seed(1); VGAM::rpareto(250, scale = 250, shape = 2)``.
"""

import warnings
from pathlib import Path
from typing import Any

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
PENALTY = -1e10  # the log-likelihood that R is given outside the support


def loglik(x: np.ndarray, alpha: float, nu: float) -> float:
    return len(x) * np.log(alpha * nu**alpha) - (alpha + 1) * np.log(x).sum()


def fitted_values(fit: ppmle.Fit) -> tuple[float, float]:
    """Return the estimates of alpha and nu."""
    return float(fit.estimates["alpha"]), float(fit.estimates["nu"])


def scipy_column(x: np.ndarray) -> list[float]:
    alpha, _, nu = stats.pareto.fit(x, floc=0)
    at_estimate = stats.pareto.logpdf(x, alpha, scale=nu).sum()
    at_truth = stats.pareto.logpdf(x, TRUTH["alpha"], scale=TRUTH["nu"]).sum()
    return [alpha, nu, np.nan, -at_estimate, at_truth]


def closed_form_column(x: np.ndarray) -> list[float]:
    nu = x.min()
    alpha = len(x) / np.log(x / nu).sum()
    return [alpha, nu, alpha / np.sqrt(len(x)), -loglik(x, alpha, nu), loglik(x, **TRUTH)]


def estimates(x: np.ndarray, fit: ppmle.Fit) -> pd.DataFrame:
    """Return the figures of ppmle, scipy, the closed form and R, side by side."""
    columns = {
        "ppmle": [*fitted_values(fit), float(fit.se()["alpha"]), -fit.loglik, fit.loglik_at(TRUTH)],
        "scipy": scipy_column(x),
        "closed form": closed_form_column(x),
        "R": FROM_R,
    }
    return pd.DataFrame(columns, ["alpha", "nu", "SE(alpha)", "-log L", "log L at (2, 250)"])


def penalised_error(fit: ppmle.Fit, step: float) -> float:
    """Return the "standard error" of nu from a second difference across the penalty."""
    alpha, nu = fitted_values(fit)

    def penalised(value: float) -> float:
        return max(fit.loglik_at({"alpha": alpha, "nu": value}), PENALTY)

    return step / np.sqrt(2 * penalised(nu) - penalised(nu - step) - penalised(nu + step))


def least_of(n: int) -> Any:
    """Return the distribution of the least of n incomes, which is the estimate of nu."""
    return stats.pareto(n * TRUTH["alpha"], scale=TRUTH["nu"])


def explain_the_edge(x: np.ndarray, fit: ppmle.Fit, study: ppmle.Study) -> None:
    print("\nnu has no curvature standard error. A numerical Hessian invents one:")
    for step in (2.7, 0.27, 0.001):
        print(f"  step {step:<5}  SE(nu) {penalised_error(fit, step):.2g}")
    print(
        "One of its three points lies past the least income, so it measures the penalty:\n"
        "it returns step / sqrt(1e10) whatever the data. The often-quoted 2.7e-05 is what\n"
        "a step of about 1% of nu gives. The real spread of the estimate:"
    )
    print(f"  simulated  SD(nu) {float(study.estimates['nu'].std()):.3f}")
    print(f"  exact      SD(nu) {least_of(len(x)).std():.3f}")
    print("The least of n Pareto values is Pareto with shape n alpha, so it errs by order 1/n.")


def intervals(x: np.ndarray, fit: ppmle.Fit) -> pd.DataFrame:
    """Return the 95% profile intervals, beside exact ones from chi-squared and F pivots."""
    n = len(x)
    alpha, nu = fitted_values(fit)
    alpha_lower, alpha_upper = alpha * np.array(stats.chi2.interval(0.95, 2 * n - 2)) / (2 * n)
    nu_lower = nu * np.exp(-stats.f.ppf(0.95, 2, 2 * n - 2) / ((n - 1) * alpha))
    table = fit.confint(details=True).drop(columns=["estimate", "pieces"])
    table["exact lower"] = [alpha_lower, nu_lower]
    table["exact upper"] = [alpha_upper, nu]
    return table


def draw(x: np.ndarray, fit: ppmle.Fit, study: ppmle.Study) -> plt.Figure:
    figure, axes = plt.subplots(2, 3, figsize=(13, 7.5), layout="constrained")
    fit.plot(axes=axes[0, :2])
    fit.plot_profiles(axes=axes[1, :2])
    draw_surface(axes[0, 2], fit)
    draw_sampling_distribution(axes[1, 2], study, len(x))
    return figure


def draw_surface(panel: plt.Axes, fit: ppmle.Fit) -> None:
    """Draw the log-likelihood, which rises in nu up to the edge of the support."""
    alphas = np.linspace(1.7, 2.9, 40)
    nus = np.linspace(248, float(fit.estimates["nu"]), 25)
    logliks = []
    for nu in nus:
        logliks.append([fit.loglik_at({"alpha": alpha, "nu": nu}) for alpha in alphas])
    filled = panel.contourf(alphas, nus, logliks, 14, cmap="Blues_r", alpha=0.7)
    panel.figure.colorbar(filled, label="log L")
    fit.contour("alpha", "nu", levels=[0.95]).plot(panel)
    panel.plot(TRUTH["alpha"], TRUTH["nu"], "k*", markersize=9, label="truth")
    panel.text(2.3, 251.15, "past the least income, L = 0", ha="center", fontsize=9)
    panel.set_ylim(248, 251.5)
    panel.legend(loc="lower right", fontsize=9)


def draw_sampling_distribution(panel: plt.Axes, study: ppmle.Study, n: int) -> None:
    """Draw the simulated estimates of nu against their exact density."""
    simulated = study.estimates["nu"].values.ravel()
    panel.hist(simulated, 40, density=True, color="#9db4c9", label="simulated")
    exact = least_of(n)
    grid = np.linspace(*exact.ppf([0, 0.999]))
    panel.plot(grid, exact.pdf(grid), color="#1f5f9e", label="exact")
    panel.set(xlabel="estimate of nu, when nu = 250", ylabel="density")
    panel.legend(frameon=False)


def main() -> None:
    x = np.loadtxt(HERE.parent / "tests/data/cases/pareto_income/data.csv", skiprows=1)
    model = pareto(pd.Series(x, name="income"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ppmle.PpmleWarning)  # the printed fit says the same
        fit = ppmle.fit(model)
        study = ppmle.simulate(model, TRUTH, replicates=2000, seed=1)
    print(fit, end="\n\n")
    print(estimates(x, fit).to_string(float_format="{:.7g}".format, na_rep=""))
    explain_the_edge(x, fit, study)
    print("\n95% profile intervals. The cut-off at the edge is chi-squared(2).")
    print(intervals(x, fit).to_string(float_format="{:.7g}".format))

    output = HERE / "output"
    output.mkdir(exist_ok=True)
    draw(x, fit, study).savefig(output / "pareto.png", dpi=110)
    print(f"\nSaved {output / 'pareto.png'}")


if __name__ == "__main__":
    main()
