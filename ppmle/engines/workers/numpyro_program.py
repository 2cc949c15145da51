"""Runs an exported NumPyro program."""

import runpy
import sys
from pathlib import Path

import jax
from numpyro.infer.util import log_density

from ppmle.engines.workers.jobs import answer


def main(source: str) -> None:
    program = runpy.run_path(source)
    inputs = program["load"](Path(f"{source}.json"))
    answer(
        jax.jit(lambda point: log_density(program["model"], (), inputs["data"], point)[0]),
        lambda: program["maximise"](program["model"], **inputs),
    )


if __name__ == "__main__":
    main(sys.argv[1])
