"""A normal sample: the Hessian, the expected information and BHHH, on one scale.

    python comparisons/normal.py

Prints ppmle beside scipy, the closed form and R, and saves normal.png in comparisons/output/.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

import ppmle

HERE = Path(__file__).parent
NAMES = ["mu", "sigma"]
ROWS = ["mu", "sigma", "SE(mu)", "SE(sigma)", "z(mu)", "z(sigma)", "-2 log L"]
# R 4.2.2, bbmle 1.0.25: summary(mle2(x ~ dnorm(mu, sigma))).
FROM_R = [1.938032, 2.785509, 0.088086, 0.062286, 22.002, 44.721, 4886.738]


def normal(x: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10)
        sigma = pm.HalfNormal("sigma", 10)
        pm.Deterministic("sigma^2", sigma**2)
        pm.Normal("x", mu, sigma, observed=x)
    return model


def column(values: np.ndarray, errors: np.ndarray, loglik: float) -> list[float]:
    """Return one method's figures, in the order of ``ROWS``."""
    return [*values, *errors, *(values / errors), -2 * loglik]


def estimates(x: np.ndarray, fit: ppmle.Fit) -> pd.DataFrame:
    """Return the figures of ppmle, scipy, the closed form and R, side by side."""
    n = len(x)
    summary = fit.summary(NAMES)
    from_scipy = np.array(stats.norm.fit(x))
    exact = np.array([x.mean(), x.std()])
    exact_errors = x.std() / np.sqrt([n, 2 * n])
    exact_loglik = -n / 2 * (np.log(2 * np.pi * x.var()) + 1)
    columns = {
        "ppmle": column(summary["estimate"].to_numpy(), summary["se"].to_numpy(), fit.loglik),
        "scipy": column(from_scipy, np.full(2, np.nan), stats.norm.logpdf(x, *from_scipy).sum()),
        "closed form": column(exact, exact_errors, exact_loglik),
        "R": FROM_R,
    }
    return pd.DataFrame(columns, ROWS)


def variances(x: np.ndarray, fit: ppmle.Fit) -> pd.DataFrame:
    """Return the variances of the estimates of mu, sigma and sigma^2, by each estimator."""
    n = len(x)
    variance = x.var()
    errors = fit.se_table().drop(columns="estimate").rename(columns={"opg": "BHHH"})
    table = errors**2
    table["closed form"] = [variance / n, variance / (2 * n), 2 * variance**2 / n]
    return table


def draw(fit: ppmle.Fit) -> plt.Figure:
    figure, axes = plt.subplots(2, 3, figsize=(13, 7.5), layout="constrained")
    fit.plot(axes=axes[0, :2])
    fit.contour(*NAMES).plot(axes[0, 2])
    fit.plot_profiles(axes=axes[1])
    return figure


def main() -> None:
    x = np.loadtxt(HERE.parent / "tests/data/cases/normal_mle2/data.csv", skiprows=1)
    fit = ppmle.fit(normal(x))
    print(fit, end="\n\n")
    print(estimates(x, fit).to_string(float_format="{:.7g}".format, na_rep=""))
    table = variances(x, fit)
    print("\nVariances of the estimates\n", table.to_string(float_format="{:.6g}".format), sep="")
    widest = (table.max(axis=1) / table.min(axis=1)).max() - 1
    print(
        f"\n2 sigma^4 / n = {table['closed form']['sigma^2']:.6f} belongs to the estimate of "
        f"sigma^2. That of sigma has\nsigma^2 / 2n = {table['closed form']['sigma']:.7f}. "
        "The two differ by their scale, not by their estimator:\n"
        "the analytic Hessian in sigma^2 is the first column, while BHHH uses only the\n"
        f"rows' scores. Along each row the estimators agree to {widest:.2%}.\n"
    )
    print(fit.information_test(replicates=499))

    output = HERE / "output"
    output.mkdir(exist_ok=True)
    draw(fit).savefig(output / "normal.png", dpi=110)
    print(f"\nSaved {output / 'normal.png'}")


if __name__ == "__main__":
    main()
