"""Digits reached on the NIST nonlinear regression problems, by ppmle, find_MAP and scipy.

    python comparisons/nist.py FOLDER [--no-peers] [--only NAME ...]

FOLDER holds the 27 .dat files of NIST's Statistical Reference Datasets for nonlinear least
squares. Each problem is fitted from both of its starts, with normal errors and a free sigma.
A run's score is the number of digits of its worst coefficient that match the certified value.
"""

import argparse
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import optimize

import ppmle

GOAL = 6


def decay(m: Any, b: Any, x: Any) -> Any:
    return b[0] * (1 - m.exp(-b[1] * x))


def chwirut(m: Any, b: Any, x: Any) -> Any:
    return m.exp(-b[0] * x) / (b[1] + b[2] * x)


def gauss(m: Any, b: Any, x: Any) -> Any:
    peaks = sum(b[k] * m.exp(-((x - b[k + 1]) ** 2) / b[k + 2] ** 2) for k in (2, 5))
    return b[0] * m.exp(-b[1] * x) + peaks


def lanczos(m: Any, b: Any, x: Any) -> Any:
    return sum(b[k] * m.exp(-b[k + 1] * x) for k in (0, 2, 4))


def rational(m: Any, b: Any, x: Any) -> Any:
    degree = len(b) // 2
    below = 1 + sum(b[degree + k] * x**k for k in range(1, degree + 1))
    return sum(b[k] * x**k for k in range(degree + 1)) / below


def enso(m: Any, b: Any, x: Any) -> Any:
    cycles = ((12, b[1], b[2]), (b[3], b[4], b[5]), (b[6], b[7], b[8]))
    angle = 2 * np.pi * x
    return b[0] + sum(
        c * m.cos(angle / period) + s * m.sin(angle / period) for period, c, s in cycles
    )


# Each mean takes the array library, so that every peer fits the same formula.
MEANS: dict[str, Callable[..., Any]] = {
    "Bennett5": lambda m, b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": decay,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda m, b, x: b[0] * x ** b[1],
    "ENSO": enso,
    "Eckerle4": lambda m, b, x: b[0] / b[1] * m.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    **dict.fromkeys(["Gauss1", "Gauss2", "Gauss3"], gauss),
    **dict.fromkeys(["Hahn1", "Kirby2", "Thurber"], rational),
    **dict.fromkeys(["Lanczos1", "Lanczos2", "Lanczos3"], lanczos),
    "MGH09": lambda m, b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda m, b, x: b[0] * m.exp(b[1] / (x + b[2])),
    "MGH17": lambda m, b, x: b[0] + b[1] * m.exp(-x * b[3]) + b[2] * m.exp(-x * b[4]),
    "Misra1a": decay,
    "Misra1b": lambda m, b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda m, b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda m, b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda m, b, x: b[0] - b[1] * x[:, 0] * m.exp(-b[2] * x[:, 1]),
    "Rat42": lambda m, b, x: b[0] / (1 + m.exp(b[1] - b[2] * x)),
    "Rat43": lambda m, b, x: b[0] / (1 + m.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda m, b, x: b[0] - b[1] * x - m.arctan(b[2] / (x - b[3])) / np.pi,
}


@dataclass(frozen=True)
class Problem:
    name: str
    x: np.ndarray
    y: np.ndarray
    starts: np.ndarray
    certified: np.ndarray

    @classmethod
    def read(cls, path: Path) -> "Problem":
        rows = re.findall(r"^\s*b\d+\s*=(.*)$", path.read_text(), re.MULTILINE)
        table, data = np.loadtxt(rows), np.loadtxt(path, skiprows=60)
        y = np.log(data[:, 0]) if path.stem == "Nelson" else data[:, 0]
        return cls(path.stem, data[:, 1:].squeeze(), y, table[:, :2].T, table[:, 2])

    def model(self, start: np.ndarray) -> pm.Model:
        with pm.Model() as model:
            b = [pm.Flat(f"b{k + 1}", initval=value) for k, value in enumerate(start)]
            pm.Normal("y", MEANS[self.name](pt, b, self.x), pm.HalfFlat("sigma"), observed=self.y)
        return model

    def digits(self, point: Any) -> float:
        if not isinstance(point, np.ndarray):
            point = np.array([float(point[f"b{k + 1}"]) for k in range(len(self.certified))])
        error = np.nan_to_num(np.abs(point / self.certified - 1), nan=1.0).max()
        return float(np.clip(-np.log10(max(error, 1e-11)), 0, 11))

    def residuals(self, b: np.ndarray) -> np.ndarray:
        return MEANS[self.name](np, b, self.x) - self.y


def by_find_map(problem: Problem, start: np.ndarray) -> float:
    # The optimiser's path does not depend on the backend, and 54 compilations would take long.
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        try:
            found = pm.find_MAP(model=problem.model(start), progressbar=False)
        except (pm.exceptions.SamplingError, ValueError):
            return 0.0
    return problem.digits(found)


def by_scipy(problem: Problem, start: np.ndarray) -> float:
    return problem.digits(optimize.least_squares(problem.residuals, start, method="lm").x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--only", nargs="+", default=sorted(MEANS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    peers = {} if options.no_peers else {"find_MAP": by_find_map, "scipy lm": by_scipy}
    warnings.simplefilter("ignore")
    print(f"{'':12}" + "".join(f"{name:>10}" for name in ["ppmle", *peers]) + "  ppmle's status")
    scores = []
    for name in options.only:
        problem = Problem.read(options.folder / f"{name}.dat")
        for number, start in enumerate(problem.starts, 1):
            fit = ppmle.fit(problem.model(start), check=False, seed=options.seed)
            scores.append(
                [problem.digits(fit.estimates), *(peer(problem, start) for peer in peers.values())]
            )
            row = "".join(f"{digits:10.1f}" for digits in scores[-1])
            print(f"{name:10}{number:2}{row}  {fit.status}", flush=True)
    passed = (np.array(scores) >= GOAL).sum(0)
    print(f"{f'{GOAL} digits':12}" + "".join(f"{f'{count}/{len(scores)}':>10}" for count in passed))


if __name__ == "__main__":
    main()
