"""The worker's side of the exchange that ``engine.work`` begins."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def answer(
    density: Callable[[dict], Any],
    fit: Callable[[], dict] | None = None,
    at_once: Callable[[list[dict]], list[float] | None] = lambda points: None,
) -> None:
    """Evaluate ``density`` at the job's points, unless ``at_once`` can; then ``fit`` if asked."""
    job = json.loads(Path("job.json").read_text(encoding="utf-8"))
    points = [{name: np.array(x)[()] for name, x in point.items()} for point in job["points"]]
    _write("densities.json", at_once(points) or _each(density, points, job.get("lenient", False)))
    if fit is not None and job["fit"]:
        began = time.perf_counter()
        try:
            result = fit()
        except Exception as error:
            raise SystemExit(one_line(error)) from None
        _write("fit.json", {"seconds": time.perf_counter() - began, **result})


def _each(density: Callable[[dict], Any], points: list[dict], lenient: bool) -> list[float]:
    """An error at some points marks them as outside the support; one at all of them is a fault."""
    values, errors = [], []
    for point in points:
        try:
            with np.errstate(all="ignore"):
                values.append(float(np.sum(density(point))))
        except Exception as error:
            errors.append(error)
            values.append(-np.inf)
    if errors and len(errors) == len(values) and not lenient:
        raise SystemExit(one_line(errors[0]))
    return values


def one_line(error: Exception) -> str:
    """Return an error as the single last line that the parent will report."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def _write(name: str, contents: Any) -> None:
    Path(name).write_text(json.dumps(contents, default=lambda array: array.tolist()))
