"""Runs an exported scipy program."""

import runpy
import sys
from pathlib import Path

from ppmle.engines.workers.jobs import answer


def main(source: str) -> None:
    """Do the job for the program in the file ``source``."""
    program = runpy.run_path(source)
    inputs = program["load"](Path(f"{source}.json"))
    functions = [program.get(name) for name in ("loglik", "parameters", "bounds")]
    answer(
        density=lambda point: program["loglik"](**point, **inputs["data"]),
        fit=lambda: program["maximise"](*functions, **inputs),
    )


if __name__ == "__main__":
    main(sys.argv[1])
