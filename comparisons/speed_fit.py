"""The time of one fit, as a ratio to a peer's in the same run.

    python comparisons/speed_fit.py

Each figure comes from a new process with an empty compile cache. The clock starts once the
libraries are imported and the model is declared.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

ROWS, COLUMNS = 1_000_000, 20


def gamma_model(rows: int) -> Any:
    import pymc as pm

    y = np.random.default_rng(0).gamma(2, 2, rows)
    with pm.Model() as model:
        pm.Gamma("y", pm.HalfFlat("alpha"), pm.HalfFlat("beta"), observed=y)
    return model


def logistic_data(rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, COLUMNS))
    return x, rng.random(rows) < 1 / (1 + np.exp(-x @ np.linspace(-0.5, 0.5, COLUMNS)))


def logistic_model(rows: int) -> Any:
    import pymc as pm

    x, y = logistic_data(rows)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=x @ pm.Normal("beta", shape=COLUMNS), observed=y)
    return model


def prepare(task: str, rows: int) -> Callable[[], Any]:
    if task == "statsmodels":
        from statsmodels.discrete.discrete_model import Logit

        x, y = logistic_data(rows)
        return lambda: Logit(y, x).fit(disp=False).bse
    if task == "find_MAP":
        from pymc import find_MAP

        model = gamma_model(rows)
        return lambda: find_MAP(model=model, progressbar=False)
    from ppmle import fit

    model = gamma_model(rows) if task == "gamma" else logistic_model(rows)
    return lambda: fit(model, check=task != "unchecked").se()


def measure(task: str, rows: int) -> tuple[float, float]:
    """Return the seconds that a task takes in a new process, and its peak memory in GB."""
    with tempfile.TemporaryDirectory() as cache:
        flags = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
        command = [sys.executable, __file__, task, str(rows)]
        done = subprocess.run(command, env=os.environ | flags, capture_output=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    (ours, _), (theirs, _) = measure("gamma", 1000), measure("find_MAP", 1000)
    print(f"Gamma, 1,000 rows: fit, SEs and cross-check {ours:.2f} s; find_MAP {theirs:.1f} s")
    print(f"  {theirs / ours:.1f} times as quick (goal: 5)")
    (ours, memory), (theirs, _) = measure("unchecked", ROWS), measure("statsmodels", ROWS)
    print(f"Logistic, {ROWS:,} x {COLUMNS}: {ours:.2f} s; statsmodels {theirs:.2f} s")
    print(f"  {ours / theirs:.2f} times as long (goal: 2), in {memory:.2f} GB (goal: 2)")
    print("The same with the cross-check:")
    for rows in (ROWS // 100, ROWS // 10, ROWS):
        seconds, memory = measure("checked", rows)
        print(f"  {rows:9,} rows {seconds:6.1f} s {memory:5.2f} GB")


if __name__ == "__main__" and len(sys.argv) == 3:
    run = prepare(sys.argv[1], int(sys.argv[2]))
    began = time.perf_counter()
    run()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e6
    )
    print(json.dumps([time.perf_counter() - began, peak]))
elif __name__ == "__main__":
    main()
