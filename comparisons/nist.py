"""Digits reached on the NIST nonlinear regression problems, by ppmle, find_MAP and scipy.

    python comparisons/nist.py FOLDER [--no-peers] [--only NAME ...]

FOLDER holds the 27 .dat files of NIST's Statistical Reference Datasets for nonlinear least
squares. Each problem is fitted from both of its starts, with normal errors and a free sigma.
A run's score is the number of digits of its worst coefficient that match the certified value.
"""

import argparse
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import optimize

import ppmle

GOAL = 6  # digits that a run must reach to pass
CERTIFIED_DIGITS = 11  # all that NIST gives
HEADER_LINES = 60  # above the data, in every file

# Each mean function takes an array library ``xp``, so that every peer fits the same formula; then
# the coefficients ``b``, as numbers or as tensors; then the predictor ``x``.


def decay(xp: ModuleType, b: Any, x: np.ndarray) -> Any:
    return b[0] * (1 - xp.exp(-b[1] * x))


def chwirut(xp: ModuleType, b: Any, x: np.ndarray) -> Any:
    return xp.exp(-b[0] * x) / (b[1] + b[2] * x)


def gauss(xp: ModuleType, b: Any, x: np.ndarray) -> Any:
    peaks = sum(b[k] * xp.exp(-((x - b[k + 1]) ** 2) / b[k + 2] ** 2) for k in (2, 5))
    return b[0] * xp.exp(-b[1] * x) + peaks


def lanczos(xp: ModuleType, b: Any, x: np.ndarray) -> Any:
    return sum(b[k] * xp.exp(-b[k + 1] * x) for k in (0, 2, 4))


def rational(xp: ModuleType, b: Any, x: np.ndarray) -> Any:
    degree = len(b) // 2
    numerator = sum(b[k] * x**k for k in range(degree + 1))
    denominator = 1 + sum(b[degree + k] * x**k for k in range(1, degree + 1))
    return numerator / denominator


def enso(xp: ModuleType, b: Any, x: np.ndarray) -> Any:
    cycles = [(12, b[1], b[2]), (b[3], b[4], b[5]), (b[6], b[7], b[8])]
    angle = 2 * np.pi * x
    waves = [c * xp.cos(angle / period) + s * xp.sin(angle / period) for period, c, s in cycles]
    return b[0] + sum(waves)


MEANS: dict[str, Callable[..., Any]] = {
    "Bennett5": lambda xp, b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": decay,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda xp, b, x: b[0] * x ** b[1],
    "ENSO": enso,
    "Eckerle4": lambda xp, b, x: b[0] / b[1] * xp.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    **dict.fromkeys(["Gauss1", "Gauss2", "Gauss3"], gauss),
    **dict.fromkeys(["Hahn1", "Kirby2", "Thurber"], rational),
    **dict.fromkeys(["Lanczos1", "Lanczos2", "Lanczos3"], lanczos),
    "MGH09": lambda xp, b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda xp, b, x: b[0] * xp.exp(b[1] / (x + b[2])),
    "MGH17": lambda xp, b, x: b[0] + b[1] * xp.exp(-x * b[3]) + b[2] * xp.exp(-x * b[4]),
    "Misra1a": decay,
    "Misra1b": lambda xp, b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda xp, b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda xp, b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda xp, b, x: b[0] - b[1] * x[:, 0] * xp.exp(-b[2] * x[:, 1]),
    "Rat42": lambda xp, b, x: b[0] / (1 + xp.exp(b[1] - b[2] * x)),
    "Rat43": lambda xp, b, x: b[0] / (1 + xp.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda xp, b, x: b[0] - b[1] * x - xp.arctan(b[2] / (x - b[3])) / np.pi,
}


@dataclass(frozen=True)
class NistProblem:
    """One problem, with its two starts and its certified coefficients."""

    name: str
    x: np.ndarray
    y: np.ndarray
    starts: np.ndarray
    certified: np.ndarray

    @classmethod
    def read(cls, path: Path) -> "NistProblem":
        # A line "b1 = ..." has the two starts, the certified value and its standard deviation.
        lines = re.findall(r"^\s*b\d+\s*=(.*)$", path.read_text(), re.MULTILINE)
        coefficients = np.loadtxt(lines)
        data = np.loadtxt(path, skiprows=HEADER_LINES)
        x = data[:, 1:].squeeze()
        y = data[:, 0]
        if path.stem == "Nelson":  # its model is for log y
            y = np.log(y)
        return cls(path.stem, x, y, starts=coefficients[:, :2].T, certified=coefficients[:, 2])

    @property
    def names(self) -> list[str]:
        return [f"b{k + 1}" for k in range(len(self.certified))]

    def model(self, start: np.ndarray) -> pm.Model:
        with pm.Model() as model:
            b = [pm.Flat(name, initval=value) for name, value in zip(self.names, start)]
            mean = MEANS[self.name](pt, b, self.x)
            pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=self.y)
        return model

    def residuals(self, b: np.ndarray) -> np.ndarray:
        return MEANS[self.name](np, b, self.x) - self.y

    def as_vector(self, estimates: Mapping) -> np.ndarray:
        return np.array([float(estimates[name]) for name in self.names])

    def digits(self, b: np.ndarray) -> float:
        """Return the number of correct digits in the worst coefficient."""
        errors = np.abs(b / self.certified - 1)
        worst = np.nan_to_num(errors, nan=1.0).max()
        digits = -np.log10(max(worst, 10.0**-CERTIFIED_DIGITS))
        return float(np.clip(digits, 0, CERTIFIED_DIGITS))


def by_find_map(problem: NistProblem, start: np.ndarray) -> float:
    # The optimiser's path does not depend on the backend, and 54 compilations would take long.
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        try:
            found = pm.find_MAP(model=problem.model(start), progressbar=False)
        except (pm.exceptions.SamplingError, ValueError):
            return 0.0
    return problem.digits(problem.as_vector(found))


def by_scipy(problem: NistProblem, start: np.ndarray) -> float:
    return problem.digits(optimize.least_squares(problem.residuals, start, method="lm").x)


def columns(cells: list[str]) -> str:
    return "".join(f"{cell:>10}" for cell in cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--only", nargs="+", default=sorted(MEANS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    peers = {} if options.no_peers else {"find_MAP": by_find_map, "scipy lm": by_scipy}
    warnings.simplefilter("ignore")

    print(" " * 12 + columns(["ppmle", *peers]) + "  ppmle's status")
    scores = []
    for name in options.only:
        problem = NistProblem.read(options.folder / f"{name}.dat")
        for number, start in enumerate(problem.starts, 1):
            fit = ppmle.fit(problem.model(start), check=False, seed=options.seed)
            digits = [problem.digits(problem.as_vector(fit.estimates))]
            digits += [peer(problem, start) for peer in peers.values()]
            scores.append(digits)
            row = columns([f"{value:.1f}" for value in digits])
            print(f"{name:10}{number:2}{row}  {fit.status}", flush=True)
    passed = (np.array(scores) >= GOAL).sum(axis=0)
    print(f"{GOAL} digits".ljust(12) + columns([f"{count}/{len(scores)}" for count in passed]))


if __name__ == "__main__":
    main()
