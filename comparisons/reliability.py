"""How often ppmle is wrong on random small problems, judged by a brute-force search in scipy.

    python comparisons/reliability.py [--first SEED] [--count N] [--kinds KIND ...]

Each seed gives one problem: a kind in turn, 8 to 40 rows (more where a kind needs them), and units
from 1e-9 to 1e9. It is fitted with no start and no option. Each fault is printed with its seed.

An *absurd* height is one that the estimate does not have. A *miss* is a lower maximum than scipy's,
a false status, a cross-check that disputes a right answer, or a wrong limit of the first
parameter's 95% interval.
"""

import argparse
import os
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from brute_force import EDGE, BruteForce, Top
from random_problems import KINDS, Problem, log_uniform

import ppmle

# In log-likelihood.
LOWER = 1e-3  # a maximum this much below scipy's is another one
SAME = 1e-7  # a regular maximum that is no higher than this above a limit is that limit
WRONG_HEIGHT = 1e-2
BEYOND_BOX = 2.0  # the most that a limit outside scipy's box may add to its best height
WRONG_LIMIT = 0.02  # about 0.01 standard errors
JUST_INSIDE = 1e-4  # on the box's scale
NUDGE = 0.05  # on the box's scale: how far beyond a limit a value must be, to count as left out


@dataclass(frozen=True)
class Fault:
    """What went wrong: its ``category`` is "crash", "absurd" or "miss"."""

    category: str
    text: str


class Trial:
    """One problem, fitted by ppmle and by scipy."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.kind = kind_of(seed)
        n = round(log_uniform(rng, 8, 40))
        unit, x_unit = 10.0 ** rng.integers(-9, 10, 2)
        self.problem: Problem = KINDS[self.kind](rng, n, unit, x_unit)
        self.ranges = list(self.problem.parameters.values())
        self.jacobian = self.problem.densities * np.log(unit)
        self.scipy = BruteForce(self.problem.rows, self.ranges, rng)

    def fault(self) -> Fault | None:
        """Return the first thing that ppmle has wrong, if any."""
        problem = self.problem
        fit = ppmle.fit(problem.model())
        height = fit.loglik + self.jacobian
        values = [float(fit.estimates[name]) for name in problem.parameters]
        z = np.array([each.to_box(x / each.unit) for each, x in zip(self.ranges, values)])
        tops = [top for top in self.scipy.maxima() if top.is_regular or not problem.has_spikes]
        is_spike = any(finding.reason == "spike" for finding in fit.problems)

        if fit.status == "failed":
            return Fault("miss", "failed")
        if is_spike:
            is_right = problem.has_spikes and not tops
            return (
                None if is_right else Fault("miss", "a spike, where there is a maximum or a limit")
            )
        fault = self._wrong_height(height, z, tops) or self._false_status(fit, height, tops)
        if fault is None and not fit.reference.agrees:
            return Fault("miss", f"the cross-check {fit.reference.message}")
        has_interval = problem.has_interval and not problem.has_spikes
        if fault is None and has_interval and fit.status != "unidentified":
            return self._wrong_limit(fit, height, np.clip(z, -EDGE, EDGE), tops)
        return fault

    def _wrong_height(self, height: float, z: np.ndarray, tops: list[Top]) -> Fault | None:
        best = tops[0].height if tops else -np.inf
        there = self.scipy.loglik(z[None])[0]
        # Beyond the box scipy's density may be inexact: it can confirm a height, but not refute it.
        if np.isfinite(there) and abs(height - there) > WRONG_HEIGHT:
            if np.abs(z).max() < EDGE:
                return Fault("absurd", f"height {height:.4f}, where scipy has {there:.4f}")
            there = -np.inf
        if not (self.problem.has_spikes or height < max(best, there) + BEYOND_BOX):
            return Fault("absurd", f"height {height:.4f}, where scipy's best is {best:.4f}")
        if height < best - LOWER:
            return Fault("miss", f"a maximum that is lower by {best - height:.3g}")
        return None

    def _false_status(self, fit: ppmle.Fit, height: float, tops: list[Top]) -> Fault | None:
        if not tops:
            return None
        best = tops[0]
        if fit.status != "ok" and best.is_regular and height < best.height + SAME:
            return Fault("miss", f"{fit.status}, where there is a regular maximum")
        is_on_edge = np.abs(best.z).max() > EDGE - NUDGE
        if fit.status == "ok" and is_on_edge and height < best.height + SAME:
            return Fault("miss", "ok, where the likelihood is as high at a limit")
        return None

    def _wrong_limit(
        self, fit: ppmle.Fit, height: float, z: np.ndarray, tops: list[Top]
    ) -> Fault | None:
        first = self.ranges[0]
        row = fit.confint(next(iter(self.problem.parameters)), details=True).iloc[0]
        floor = height - row["cutoff"] / 2
        accepted = [top.z for top in tops if top.height > floor + WRONG_LIMIT]
        for side, name in ((-1, "lower"), (1, "upper")):
            if np.isnan(row[name]):
                return Fault("miss", f"the {name} limit is NaN")
            limit = np.clip(row[name] / first.unit, first.lower, first.upper)
            place = first.to_box(limit)
            furthest = max([z, *accepted], key=lambda point: side * point[0])
            if side * (furthest[0] - place) > NUDGE:
                return Fault("miss", f"the {name} limit {limit:.5g} leaves out an accepted value")
            # A limit beyond the box is checked well within it, where the others can still follow.
            is_within = abs(place) < EDGE / 2
            if not is_within and side * (z[0] - side * EDGE / 2) > 0:
                continue
            value = limit if is_within else first.from_box(np.sign(place) * EDGE / 2)
            # The outermost piece may begin further out, beyond values that are rejected.
            inner_end = row["pieces"][0][1] if side < 0 else row["pieces"][-1][0]
            if not is_within and side * (inner_end / first.unit - value) > 0:
                value = inner_end / first.unit
                if abs(first.to_box(value)) > EDGE - 1:
                    continue
            profile, is_complete = self.scipy.profile(value, [z, furthest])
            surplus = profile - floor
            is_too_narrow = is_within and surplus > WRONG_LIMIT
            is_claimed = is_within or row[f"{name}_end"] != "found"
            is_too_wide = is_claimed and is_complete and surplus < -WRONG_LIMIT
            if is_too_narrow or (is_too_wide and not self._is_accepted(value, side, floor)):
                text = f"at the {name} limit {limit:.5g} the profile is off by {surplus:.3g}"
                return Fault("miss", text)
        return None

    def _is_accepted(self, value: float, side: int, floor: float) -> bool:
        """Whether scipy's density accepts a value after all, at the point that ppmle proposes.

        scipy's search may have missed that point, and the profile may jump at the limit itself.
        """
        first = self.ranges[0]
        value = first.from_box(first.to_box(value) - side * JUST_INSIDE)
        name, *others = self.problem.parameters
        held = ppmle.fit(self.problem.model(), fixed={name: value * first.unit}, check=False)
        point = [float(held.estimates[x]) / each.unit for x, each in zip(others, self.ranges[1:])]
        z = np.array([each.to_box(x) for each, x in zip(self.ranges, [value, *point])])
        # A scale of zero has no density, and a location that is then an edge must be just inside.
        shifts = JUST_INSIDE * np.eye(len(z))[1:]
        boxed = np.clip(z, -EDGE, EDGE)
        points = np.vstack([z, boxed, boxed + shifts, boxed - shifts])
        return bool(self.scipy.loglik(points).max() > floor - WRONG_LIMIT)


def kind_of(seed: int) -> str:
    return list(KINDS)[seed % len(KINDS)]


def run(seed: int) -> Fault | None:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return Trial(seed).fault()
        except ppmle.PpmleError as error:
            return Fault("miss", f"refused: {error}")
        except Exception as error:
            return Fault("crash", repr(error))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=200_000, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--kinds", nargs="+", choices=list(KINDS), default=list(KINDS))
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    chosen = [seed for seed in seeds if kind_of(seed) in arguments.kinds]

    counts: Counter[str] = Counter()
    with ProcessPoolExecutor(arguments.workers) as pool:
        for seed, fault in zip(chosen, pool.map(run, chosen)):
            if fault is not None:
                counts[fault.category] += 1
                print(f"{seed} {kind_of(seed)}: {fault.category}: {fault.text}", flush=True)
    print(
        f"{len(chosen):,} problems of {len(arguments.kinds)} kinds. Crashes: {counts['crash']}. "
        f"Absurd heights: {counts['absurd']}. Misses: {counts['miss']}."
    )
    return int(bool(counts))


if __name__ == "__main__":
    sys.exit(main())
