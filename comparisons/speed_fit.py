"""The time of one fit, as a ratio to a peer's in the same run.

    python comparisons/speed_fit.py

Each figure comes from a new process with an empty compile cache. The clock starts once the model
is declared, and before ppmle or the peer is imported; see timing.py.
"""

import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from timing import Stopwatch, in_new_process, peak_bytes

GAMMA_ROWS = 1000
GAMMA_REPEATS = 5  # the median of these is reported
LOGISTIC_ROWS = 1_000_000
LOGISTIC_COLUMNS = 20


def gamma_model(rows: int) -> pm.Model:
    y = np.random.default_rng(0).gamma(2, 2, rows)
    with pm.Model() as model:
        pm.Gamma("y", pm.HalfFlat("alpha"), pm.HalfFlat("beta"), observed=y)
    return model


def logistic_data(rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, LOGISTIC_COLUMNS))
    beta = np.linspace(-0.5, 0.5, LOGISTIC_COLUMNS)
    p = 1 / (1 + np.exp(-x @ beta))
    return x, rng.random(rows) < p


def logistic_model(rows: int) -> pm.Model:
    x, y = logistic_data(rows)
    with pm.Model() as model:
        beta = pm.Normal("beta", shape=LOGISTIC_COLUMNS)
        pm.Bernoulli("y", logit_p=x @ beta, observed=y)
    return model


def time_ppmle(family: str, rows: int, check: bool) -> tuple[float, float]:
    """Return the seconds to the standard errors, and the peak memory in GB."""
    model = gamma_model(rows) if family == "gamma" else logistic_model(rows)
    clock = Stopwatch()
    import ppmle

    ppmle.fit(model, check=check).se()
    return clock.seconds(), peak_bytes() / 1e9


def time_find_map(rows: int) -> float:
    """Return the seconds to the estimates; it gives no standard errors."""
    model = gamma_model(rows)
    clock = Stopwatch()
    pm.find_MAP(model=model, progressbar=False)
    return clock.seconds()


def time_statsmodels(rows: int) -> float:
    """Return the seconds to the standard errors."""
    x, y = logistic_data(rows)
    clock = Stopwatch()
    from statsmodels.discrete.discrete_model import Logit

    _ = Logit(y, x).fit(disp=False).bse
    return clock.seconds()


def measure(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a new process that has nothing compiled."""
    with tempfile.TemporaryDirectory() as cache:
        environment = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
        return in_new_process(function, *arguments, environment=environment)


def report_gamma() -> None:
    runs = [
        (measure(time_ppmle, "gamma", GAMMA_ROWS, True)[0], measure(time_find_map, GAMMA_ROWS))
        for _ in range(GAMMA_REPEATS)
    ]
    ours, theirs = np.median(runs, 0)
    print(
        f"Gamma, {GAMMA_ROWS:,} rows: imports, fit, SEs and cross-check {ours:.2f} s; "
        f"find_MAP {theirs:.1f} s"
    )
    print(f"  {theirs / ours:.1f} times as quick (goal: 8)")


def report_logistic() -> None:
    ours, memory = measure(time_ppmle, "logistic", LOGISTIC_ROWS, False)
    theirs = measure(time_statsmodels, LOGISTIC_ROWS)
    size = f"{LOGISTIC_ROWS:,} x {LOGISTIC_COLUMNS}"
    print(f"Logistic, {size}: {ours:.2f} s; statsmodels {theirs:.2f} s")
    print(f"  {ours / theirs:.2f} times as long (goal: 2), in {memory:.2f} GB (goal: 2)")

    print("The same with the cross-check:")
    for rows in (LOGISTIC_ROWS // 100, LOGISTIC_ROWS // 10, LOGISTIC_ROWS):
        seconds, memory = measure(time_ppmle, "logistic", rows, True)
        print(f"  {rows:9,} rows {seconds:6.1f} s {memory:5.2f} GB")


def main() -> None:
    report_gamma()
    report_logistic()


if __name__ == "__main__":
    main()
