"""Evaluates a user's Python function or NumPyro model."""

import contextlib
import inspect
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ppmle.engines.workers.jobs import answer


def _call(function: Callable, offered: dict[str, Any]) -> Any:
    """Call a function with those of the named values that it takes."""
    accepted = inspect.signature(function).parameters
    if any(p.kind is p.VAR_KEYWORD for p in accepted.values()):
        return function(**offered)
    takes_one_mapping = len(accepted) == 1 and accepted.keys().isdisjoint(offered)
    if takes_one_mapping:
        return function(offered)
    return function(**{name: x for name, x in offered.items() if name in accepted})


def _observed_sites(model: Callable, data: dict[str, Any], point: dict[str, Any]) -> float:
    """Return the log-density of the observed sites and factors. As in ppmle, priors are dropped."""
    from numpyro import handlers

    def value_of(site: dict[str, Any]) -> Any:
        if site["type"] not in ("sample", "param") or site.get("is_observed"):
            return None
        if site["name"] not in point:
            raise KeyError(f"the site {site['name']} is not mapped to a parameter of the model")
        return point[site["name"]]

    accepted = inspect.signature(model).parameters
    arguments = {name: x for name, x in data.items() if name in accepted}
    substituted = handlers.substitute(model, substitute_fn=value_of)
    total = 0.0
    for site in handlers.trace(substituted).get_trace(**arguments).values():
        if site["type"] == "sample" and site["is_observed"]:
            scale = 1 if site["scale"] is None else site["scale"]
            total += np.sum(site["fn"].log_prob(site["value"]) * scale)
    return total


def main(kind: str, home: str) -> None:
    """Do the job for the port in ``port.pickle``; ``home`` is the user's working folder."""
    os.environ["JAX_ENABLE_X64"] = "1"
    port, arrays = pickle.loads(Path("port.pickle").read_bytes())
    data = {name: x if x.shape else x.item() for name, x in arrays.items()}

    def density(point: dict[str, Any]) -> Any:
        with contextlib.chdir(home):  # where the function's own relative paths lead
            if kind == "numpyro":
                return _observed_sites(port, data, point)
            return _call(port, data | point)

    answer(density)


if __name__ == "__main__":
    main(*sys.argv[1:])
