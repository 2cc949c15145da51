"""Estimators side by side in small samples: ML, Firth's, a weak prior's MAP, and moments.

    python comparisons/estimators.py [--replicates N] [--output FOLDER]

Runs the two studies that a methods paper would, and saves their plots. Some replicates are fitted
again by scipy from the textbook equations, and the script exits with 1 if any of those disagree.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pymc as pm
from scipy import optimize, special

import ppmle

REPLICATES = 5000
REFITTED = 10  # replicates at each size that scipy fits too
PEER_TOLERANCE = 1e-5  # relative and absolute; scipy's searches stop at about six digits

ROWS = 30
COEFFICIENTS = {"intercept": -0.5, "dose": 1.0, "treated": 1.5}
PRIOR_SD = 2.5

ALPHA = 2.0
BETA = 0.5
SIZES = [5, 10, 20, 50]

Estimator = Callable[[np.ndarray], np.ndarray]


def design() -> np.ndarray:
    """Return an intercept, a standardised dose, and a treatment that every third row has."""
    dose = special.ndtri((np.arange(ROWS) + 0.5) / ROWS)
    return np.column_stack([np.ones(ROWS), dose, np.arange(ROWS) % 3 == 1])


def logistic_peers(x: np.ndarray) -> dict[str, Estimator]:
    """Return each estimator as the root of its score. Firth's adds h (1/2 - p) to a residual."""

    def ml(b: np.ndarray, y: np.ndarray) -> np.ndarray:
        return x.T @ (y - special.expit(x @ b))

    def firth(b: np.ndarray, y: np.ndarray) -> np.ndarray:
        p = special.expit(x @ b)
        q, _ = np.linalg.qr(np.sqrt(p * (1 - p))[:, None] * x)
        leverage = (q**2).sum(1)
        return ml(b, y) + x.T @ (leverage * (0.5 - p))

    def weak_prior(b: np.ndarray, y: np.ndarray) -> np.ndarray:
        return ml(b, y) - b / PRIOR_SD**2

    def root_of(score: Callable) -> Estimator:
        return lambda y: optimize.root(score, np.zeros(x.shape[1]), args=(y,)).x

    return {"ml": root_of(ml), "firth": root_of(firth), "map": root_of(weak_prior)}


def logistic_study(folder: Path, replicates: int) -> bool:
    """Run the logistic study, and return whether scipy agrees and Firth's estimates are finite."""
    x = design()
    with pm.Model(coords={"term": list(COEFFICIENTS)}) as model:
        b = pm.Normal("b", 0, PRIOR_SD, dims="term")
        pm.Bernoulli("y", logit_p=x @ b, observed=np.arange(ROWS) % 2)
    study = ppmle.simulate(
        model,
        {"b": list(COEFFICIENTS.values())},
        estimators=["ml", "firth", "map"],
        replicates=replicates,
        profiled=replicates,
        rstar=True,
        seed=1,
    )
    study.plot().savefig(folder / "logistic_estimators.png", dpi=120)
    print(f"Logistic regression; the MAP has Normal(0, {PRIOR_SD:g}) priors\n\n{study}\n")

    always_finite = bool((study.status.sel(estimator="firth") == "ok").all())
    print(f"Firth's estimate is finite in every replicate: {always_finite}")
    return compare_with_peers(study, logistic_peers(x)) and always_finite


def moments(data: dict[str, np.ndarray]) -> tuple[dict[str, float], dict[str, float]]:
    """Match the gamma's mean and variance. The standard errors are from the delta method."""
    x = data["x"]
    beta = x.mean() / x.var()
    alpha = x.mean() * beta
    errors = {
        "alpha": np.sqrt(2 * alpha * (alpha + 1) / len(x)),
        "beta": beta * np.sqrt((2 + 3 / alpha) / len(x)),
    }
    return {"alpha": alpha, "beta": beta}, errors


def gamma_ml(x: np.ndarray) -> np.ndarray:
    """Solve log(alpha) - digamma(alpha) = log(mean) - mean(log), with beta = alpha / mean."""
    gap = np.log(x.mean()) - np.log(x).mean()
    alpha = optimize.brentq(lambda a: np.log(a) - special.digamma(a) - gap, 1e-3, 1e6)
    return np.array([alpha, alpha / x.mean()])


def gamma_firth(x: np.ndarray) -> np.ndarray:
    """Maximise the likelihood times Jeffreys's prior, since shape and rate are canonical."""

    def score(logs: np.ndarray) -> list[float]:
        alpha, beta = np.exp(logs)
        trigamma, tetragamma = special.polygamma([1, 2], alpha)
        penalty = (trigamma + alpha * tetragamma) / (2 * (alpha * trigamma - 1))
        plain = np.sum(np.log(beta * x) - special.digamma(alpha))
        return [plain + penalty, len(x) * alpha - 1 - beta * x.sum()]

    return np.exp(optimize.root(score, np.log(gamma_ml(x))).x)


def gamma_study(folder: Path, replicates: int) -> bool:
    """Run the gamma study, and return whether scipy agrees with it."""
    study = ppmle.simulate(
        ppmle.models.gamma(np.array([1.0, 2.0, 4.0])),  # only its form matters
        {"alpha": ALPHA, "beta": BETA},
        estimators={"ml": "ml", "firth": "firth", "moments": moments},
        n=SIZES,
        replicates=replicates,
        profiled=replicates,
        rstar=True,
        seed=1,
    )
    for kind in ("histogram", "coverage"):
        study.plot(kind).savefig(folder / f"gamma_estimators_{kind}.png", dpi=120)
    print(f"\nGamma({ALPHA:g}, rate {BETA:g})\n\n{study}\n")
    return compare_with_peers(study, {"ml": gamma_ml, "firth": gamma_firth})


def compare_with_peers(study: ppmle.Study, peers: dict[str, Estimator]) -> bool:
    """Print how far scipy's fits of the first regular replicates are; return whether they agree."""
    agreed = True
    for name, peer in peers.items():
        ours = []
        theirs = []
        for n in study.estimates["n"].values.tolist():
            estimates = study.estimates.sel(estimator=name, n=n)
            is_regular = study.status.sel(estimator=name, n=n) == "ok"
            for replicate in np.flatnonzero(is_regular)[:REFITTED].tolist():
                (observed,) = study.data(replicate, n).values()
                ours.append(np.hstack([x.values[replicate] for x in estimates.values()]))
                theirs.append(peer(observed))
        gap = np.abs(np.subtract(ours, theirs)).max()
        print(f"{name}: scipy's fits of {len(ours)} replicates differ by at most {gap:.1e}")
        agreed &= np.allclose(ours, theirs, PEER_TOLERANCE, PEER_TOLERANCE)
    return agreed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=REPLICATES)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "output")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    agreed = [study(options.output, options.replicates) for study in (logistic_study, gamma_study)]
    print(f"\nPlots are in {options.output}")
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    raise SystemExit(main())
