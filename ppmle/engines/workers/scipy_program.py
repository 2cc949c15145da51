"""Runs an exported scipy program."""

import runpy
import sys
from pathlib import Path

from ppmle.engines.workers.jobs import answer


def main(source: str) -> None:
    program = runpy.run_path(source)
    inputs = program["load"](Path(f"{source}.json"))
    functions = [program[name] for name in ("loglik", "parameters", "bounds")]
    answer(
        lambda point: program["loglik"](**point, **inputs["data"]),
        lambda: program["maximise"](*functions, **inputs),
    )


if __name__ == "__main__":
    main(sys.argv[1])
