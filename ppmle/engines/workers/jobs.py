"""The worker's side of the exchange that ``engine.run_worker`` begins."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np


def answer(
    density: Callable[[dict], Any],
    fit: Callable[[], dict] | None = None,
    all_densities: Callable[[list[dict]], list[float] | None] | None = None,
    sample: Callable[[dict], dict] | None = None,
) -> None:
    """Do the job in the working folder, and write the answers there.

    Parameters
    ----------
    density
        Gives the objective at one point, or an array whose sum that is.
    fit
        Maximises the objective. It is called only if the job asks for a fit.
    all_densities
        A quicker way to evaluate all the points, which may decline by returning None.
    sample
        Draws from the posterior, given the job's settings for that. It takes the place of ``fit``.
    """
    job = read_job()
    points = [_as_arrays(point) for point in job["points"]]
    values = all_densities(points) if all_densities else None
    if not values:
        values = _one_by_one(density, points, lenient=job.get("lenient", False))
    write_json("densities.json", values)
    if sample is not None and job.get("sample"):
        fit = partial(sample, job["sample"])
    elif fit is None or not job["fit"]:
        return

    began = time.perf_counter()
    try:
        result = fit()
    except Exception as error:
        raise SystemExit(one_line(error)) from None
    write_json("fit.json", {"seconds": time.perf_counter() - began, **result})


def read_job() -> dict[str, Any]:
    """Return the job in the working folder."""
    return json.loads(Path("job.json").read_text(encoding="utf-8"))


def _as_arrays(point: dict) -> dict:
    # Indexing by () turns an array of no axes into a scalar, and leaves any other alone.
    return {name: np.array(x)[()] for name, x in point.items()}


def _one_by_one(
    density: Callable[[dict], Any], points: list[dict], *, lenient: bool
) -> list[float]:
    """An error at some points marks them as outside the support; one at all of them is a fault."""
    values = []
    errors = []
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


def write_json(name: str, contents: Any) -> None:
    """Write a file in the working folder, with any arrays as nested lists."""
    Path(name).write_text(json.dumps(contents, default=lambda array: array.tolist()))
