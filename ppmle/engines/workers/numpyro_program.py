"""Runs an exported NumPyro program."""

import runpy
import sys
from pathlib import Path

import jax
from numpyro.infer.util import log_density

from ppmle.engines.workers.jobs import answer


def main(source: str) -> None:
    """Do the job for the program in the file ``source``."""
    program = runpy.run_path(source)
    inputs = program["load"](Path(f"{source}.json"))
    model = program["model"]

    @jax.jit
    def density(point: dict) -> jax.Array:
        value, _ = log_density(model, (), inputs["data"], point)
        return value

    def sample(settings: dict) -> dict:
        names = settings.pop("names")
        found = program["sample"](model, **inputs, **settings)
        return found | {"draws": {name: found["draws"][name] for name in names}}

    answer(
        density,
        fit=lambda: program["maximise"](model, **inputs),
        sample=sample,
    )


if __name__ == "__main__":
    main(sys.argv[1])
