"""Runs a Stan program, exported or the user's, whose data are in ``model.stan.json``."""

import hashlib
import json
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import cmdstanpy
import numpy as np
import platformdirs
from cmdstanpy.compilation import compile_stan_file, src_info

from ppmle.engines.workers.jobs import answer, one_line

_DATA = "model.stan.json"
# The defaults stop at about four digits. The relative ones are in units of machine precision.
_TIGHT = {"tol_obj": 1e-14, "tol_rel_obj": 0.1, "tol_grad": 1e-10, "tol_rel_grad": 0.1}
_TIGHT["tol_param"] = 1e-14


def compiled(source: Path, options: dict[str, Any], included: list[str]) -> Path:
    """Return the executable, from a cache in which the text of the program is the key."""
    key = hashlib.sha256(f"{cmdstanpy.cmdstan_path()} {cmdstanpy.cmdstan_version()}".encode())
    for path in [str(source), *included]:
        key.update(Path(path).read_bytes())
    cache = Path(os.environ.get("PPMLE_CACHE") or platformdirs.user_cache_dir("ppmle"), "stan")
    executable = cache / f"{key.hexdigest()[:32]}.exe"
    if not executable.exists():
        Path("build").mkdir(exist_ok=True)
        built = compile_stan_file(shutil.copy(source, "build/model.stan"), stanc_options=options)
        cache.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=cache, delete=False) as partial:
            pass
        # Renamed into place, so that another process never finds half a file.
        os.replace(shutil.copy(built, partial.name), executable)
    return executable


def log_densities(executable: Path, points_file: str) -> list[float]:
    # CmdStanPy's log_prob takes one point, and would drop Stan's message.
    method = ["log_prob", "jacobian=0", f"constrained_params={points_file}"]
    files = ["data", f"file={_DATA}", "output", "file=answer.csv", "sig_figs=18"]
    done = subprocess.run([executable, *method, *files], capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr or done.stdout[-400:])
    rows = [line for line in Path("answer.csv").read_text().splitlines() if line[:1] != "#"]
    return [float(row.split(",", 1)[0]) for row in rows[1:]]


def at_one(executable: Path, point: dict) -> float:
    Path("point.json").write_text(json.dumps(point, default=lambda array: array.tolist()))
    return log_densities(executable, "point.json")[0]


def at_all(executable: Path, names: list[str], points: list[dict]) -> list[float] | None:
    """Evaluate in one run, or return None, as one point that Stan rejects ends the run."""
    try:
        shapes = [np.shape(points[0][name]) for name in names]
        header = [
            ".".join([name, *(str(i + 1) for i in place[::-1])])
            for name, shape in zip(names, shapes)
            for place in np.ndindex(shape[::-1])
        ]
        rows = [np.concatenate([np.ravel(point[n], "F") for n in names]) for point in points]
        np.savetxt("points.csv", rows, "%.17g", ",", header=",".join(header), comments="")
        values = log_densities(executable, "points.csv")
    except (KeyError, IndexError, ValueError):
        return None
    return values if len(values) == len(points) else None


def maximise(model: cmdstanpy.CmdStanModel, names: list[str]) -> dict[str, Any]:
    inits: Any = _DATA
    best: dict[str, Any] = {}
    for algorithm in ("lbfgs", "bfgs", "newton"):  # each goes on from the best point so far
        options: dict[str, Any] = {} if algorithm == "newton" else _TIGHT
        try:
            fit = model.optimize(
                _DATA, inits=inits, algorithm=algorithm, seed=1, sig_figs=18,
                iter=5000 if options else 20, require_converged=False, **options,
            )  # fmt: skip
            height = fit.optimized_params_dict["lp__"]
        except (RuntimeError, ValueError):
            if not best:
                raise
            continue  # it may refuse to start from a bound that the last one has reached
        if not best or height > best["loglik"]:
            estimates = {name: np.asarray(x) for name, x in fit.stan_variables().items()}
            best = {"estimates": estimates, "loglik": height, "optimiser": "L-BFGS, BFGS, Newton"}
            inits = {name: estimates[name] for name in names}
    return best


def main(source: Path) -> None:
    cmdstanpy.utils.get_logger().setLevel(logging.CRITICAL)
    options = {"include-paths": [str(source.parent)]}
    try:
        info = src_info(str(source), options)
        executable = compiled(source, options, info.get("included_files", []))
    except ValueError as error:
        raise SystemExit(one_line(error)) from None
    names = list(info["parameters"])
    answer(
        lambda point: at_one(executable, point),
        lambda: maximise(cmdstanpy.CmdStanModel(exe_file=executable), names),
        lambda points: at_all(executable, names, points),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
