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
from cmdstanpy.compilation import compile_stan_file, src_info

from ppmle.engines.processes import cache_folder
from ppmle.engines.workers.jobs import answer, one_line, read_job, write_json

_DATA = "model.stan.json"
# The defaults stop at about four digits. The relative ones are in units of machine precision.
_TOLERANCES = {
    "tol_obj": 1e-14,
    "tol_rel_obj": 0.1,
    "tol_grad": 1e-10,
    "tol_rel_grad": 0.1,
    "tol_param": 1e-14,
}
# The algorithms that are run in turn. Newton's takes no tolerances, and only polishes.
_ALGORITHMS: dict[str, dict[str, Any]] = {
    "lbfgs": {"iter": 5000, **_TOLERANCES},
    "bfgs": {"iter": 5000, **_TOLERANCES},
    "newton": {"iter": 20},
}
_DIGITS = 18  # the most that CmdStan will write, and enough to read a double back exactly
_OUTPUT_TAIL = 400  # characters: when CmdStan fails, its message follows a list of its settings
_KEY_LENGTH = 32  # hexadecimal digits, too many for two programs to share by chance


def compiled(source: Path, options: dict[str, Any], included: list[str]) -> Path:
    """Return the executable, from a cache in which the text of the program is the key."""
    key = hashlib.sha256(f"{cmdstanpy.cmdstan_path()} {cmdstanpy.cmdstan_version()}".encode())
    for path in [str(source), *included]:
        key.update(Path(path).read_bytes())
    cache = cache_folder() / "stan"
    executable = cache / f"{key.hexdigest()[:_KEY_LENGTH]}.exe"
    if not executable.exists():
        print("Compiling the Stan program", flush=True)
        Path("build").mkdir(exist_ok=True)
        built = compile_stan_file(shutil.copy(source, "build/model.stan"), stanc_options=options)
        cache.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=cache, delete=False) as partial:
            pass
        # Renamed into place, so that another process never finds half a file.
        os.replace(shutil.copy(built, partial.name), executable)
        print("Compiled.", flush=True)
    return executable


def _log_densities(executable: Path, points_file: str) -> list[float]:
    # CmdStanPy's log_prob takes one point, and would drop Stan's message.
    method = ["log_prob", "jacobian=0", f"constrained_params={points_file}"]
    files = ["data", f"file={_DATA}", "output", "file=answer.csv", f"sig_figs={_DIGITS}"]
    done = subprocess.run([executable, *method, *files], capture_output=True, text=True)
    if done.returncode != 0:
        raise ValueError(done.stderr or done.stdout[-_OUTPUT_TAIL:])
    lines = Path("answer.csv").read_text().splitlines()
    table = [line for line in lines if not line.startswith("#")]
    return [float(row.split(",", 1)[0]) for row in table[1:]]


def _density(executable: Path, point: dict) -> float:
    write_json("point.json", point)
    return _log_densities(executable, "point.json")[0]


def _all_densities(executable: Path, names: list[str], points: list[dict]) -> list[float] | None:
    """Evaluate in one run, or return None, as one point that Stan rejects ends the run."""
    try:
        _write_points("points.csv", names, points)
        values = _log_densities(executable, "points.csv")
    except (KeyError, IndexError, ValueError):
        return None
    return values if len(values) == len(points) else None


def _write_points(path: str, names: list[str], points: list[dict]) -> None:
    """Write Stan's CSV, whose columns are b.1.1, b.2.1 and so on, the first index fastest."""
    columns = []
    for name in names:
        shape = np.shape(points[0][name])
        for backwards in np.ndindex(shape[::-1]):
            subscripts = [str(i + 1) for i in reversed(backwards)]
            columns.append(".".join([name, *subscripts]))
    rows = []
    for point in points:
        rows.append(np.concatenate([np.ravel(point[name], order="F") for name in names]))
    np.savetxt(path, rows, fmt="%.17g", delimiter=",", header=",".join(columns), comments="")


def _maximise(executable: Path, names: list[str]) -> dict[str, Any]:
    """Run each algorithm from the best point so far, and return the best of all."""
    model = cmdstanpy.CmdStanModel(exe_file=executable)
    data = "search.json"
    write_json(data, json.loads(Path(_DATA).read_text(encoding="utf-8")) | read_job()["search"])
    inits: Any = data
    best: dict[str, Any] = {}
    for algorithm, options in _ALGORITHMS.items():
        try:
            fit = model.optimize(
                data,
                inits=inits,
                algorithm=algorithm,
                seed=1,
                sig_figs=_DIGITS,
                require_converged=False,
                **options,
            )
            loglik = fit.optimized_params_dict["lp__"]
        except (RuntimeError, ValueError):
            if not best:
                raise
            continue  # it may refuse to start from a bound that the last one has reached
        if not best or loglik > best["loglik"]:
            estimates = {name: np.asarray(x) for name, x in fit.stan_variables().items()}
            best = {"estimates": estimates, "loglik": loglik, "optimiser": "L-BFGS, BFGS, Newton"}
            inits = {name: estimates[name] for name in names}
    return best


def _sample(executable: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Return each variable's draws (chains, draws, ...) by NUTS, and how many of them diverged."""
    fit = cmdstanpy.CmdStanModel(exe_file=executable).sample(
        _DATA,
        inits=_DATA,
        chains=settings["chains"],
        parallel_chains=1,
        iter_warmup=settings["draws"],
        iter_sampling=settings["draws"],
        seed=settings["seed"],
        adapt_delta=settings["target_accept"],
        sig_figs=_DIGITS,
        show_progress=False,
    )
    draws = {}
    for name in settings["names"]:
        x = fit.stan_variable(name)
        draws[name] = x.reshape(settings["chains"], -1, *x.shape[1:])
    return {"draws": draws, "divergences": int(fit.method_variables()["divergent__"].sum())}


def main(source: Path) -> None:
    """Do the job for the program in the file ``source``."""
    cmdstanpy.utils.get_logger().setLevel(logging.CRITICAL)
    options = {"include-paths": [str(source.parent)]}
    try:
        info = src_info(str(source), options)
        executable = compiled(source, options, info.get("included_files", []))
    except ValueError as error:
        raise SystemExit(one_line(error)) from None
    names = list(info["parameters"])
    answer(
        density=lambda point: _density(executable, point),
        fit=lambda: _maximise(executable, names),
        all_densities=lambda points: _all_densities(executable, names, points),
        sample=lambda settings: _sample(executable, settings),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
