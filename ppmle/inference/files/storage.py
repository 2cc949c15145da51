"""``save`` and ``load``, for fits, studies and comparisons."""

from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from ppmle.core.likelihood import Problem
from ppmle.core.status import BOUNDARY
from ppmle.errors import InferenceError, InputError
from ppmle.inference.files import netcdf
from ppmle.inference.fits.fitted import Fitted
from ppmle.inference.fits.fitting import fingerprint
from ppmle.inference.fits.result import Fit
from ppmle.inference.frameworks.comparison import Comparison
from ppmle.inference.predictions.plotting import plot_data
from ppmle.inference.studies.study import Study
from ppmle.numerics.verdict.judge import solve
from ppmle.reader.building import build_objective
from ppmle.reader.reading import read
from ppmle.reader.spec import Observed

_MOST_DRAWN = 2_000_000  # numbers, in the draws that are saved for ArviZ


def save(result: Fit | Study | Comparison, path: str | PathLike[str]) -> None:
    """Write a result to a netCDF file that ``ppmle.load`` and ArviZ can open."""
    if isinstance(result, Fit):
        content = {
            "record": result.record,
            "reference": result.reference,
            "stored": _stored(result),
        }
        draws = int(np.clip(_MOST_DRAWN // max(result.record.layout.size, 1), 100, 10_000))
        netcdf.write(path, "fit", content, _groups(result.to_arviz(draws)), result.record.seed)
    elif isinstance(result, Study):
        seed = result.record.data.attrs["seed"]
        netcdf.write(path, "study", result.record, _groups(result.to_arviz()), seed)
    else:
        netcdf.write(path, "comparison", result, {"estimates": result.baseline.estimates}, None)


def _groups(container: Any) -> dict[str, xr.Dataset]:
    names = container.children if isinstance(container, xr.DataTree) else container.groups()
    return {name: xr.Dataset(container[name].data_vars) for name in names}


def _as_given(observed: Observed) -> np.ndarray | None:
    """Return the weights with a place for each row that PyMC took out as missing."""
    if observed.kept is None or observed.weights is None:
        return observed.weights
    weights = np.zeros(observed.kept.shape)
    weights[observed.kept] = observed.weights.ravel()
    return weights


def _stored(fit: Fit) -> dict[str, Any]:
    """Return what a fit shows that needs its likelihood, and how to get that likelihood back."""
    if fit.fitted is None:
        return dict(fit.stored)
    objective = fit.fitted.objective
    spec, rows = objective.spec, [variable.name for variable in objective.per_row]
    weights = {o.name: _as_given(o) for o in spec.observed if o.weights is not None}
    stored: dict[str, Any] = {
        "point": objective.coordinates.to_point(fit.fitted.solution.u[0]),
        "potentials": [potential.name for potential in spec.potentials],
        "options": {
            "priors": spec.priors,
            "fixed": {variable.name: value for variable, value in spec.fixed},
            "weights": weights or None,
            "latent": [variable.name for variable in spec.latents],
            "quadrature": spec.quadrature,
        },
    }
    if rows:
        stored["row estimates"], stored["row errors"] = fit.estimates[rows], fit.se()[rows]
    with suppress(InferenceError):  # where there is none now, there is none to keep
        stored["plot"] = plot_data(fit)
    if spec.latents:
        with suppress(InferenceError):
            stored["conditional modes"] = fit.conditional_modes()
    return stored


def load(path: str | PathLike[str], model: pm.Model | None = None) -> Fit | Study | Comparison:
    """Read a saved fit, study or comparison.

    Parameters
    ----------
    model
        For a fit, the model with the data that it was fitted to. Without it the fit prints,
        summarises and plots, and whatever needs the likelihood asks for the model.
    """
    kind, content = netcdf.read(path)
    if kind == "fit":
        fit = Fit(content["record"], content["reference"], stored=content["stored"])
        return fit if model is None else replace(fit, fitted=_attach(fit, model))
    return Study(content) if kind == "study" else content


def _attach(fit: Fit, model: pm.Model) -> Fitted:
    """Rebuild the likelihood, and refuse a model that does not give the saved fit."""
    stored, record = fit.stored, fit.record
    names = [potential.name for potential in getattr(model, "potentials", ())]
    roles = {name: "likelihood" if name in stored["potentials"] else "prior" for name in names}
    spec = read(model, potentials=roles, **stored["options"])
    shapes = {variable.name: variable.shape for variable in spec.parameters}
    if shapes != {name: value.shape for name, value in stored["point"].items()}:
        raise InputError(
            f"The saved fit's parameters are {list(stored['point'])}, not the model's."
        )
    if fingerprint(spec) != record.fingerprint:
        raise InputError("The model's observed data are not those of the saved fit.")
    objective = build_objective(spec)
    u = objective.coordinates.from_point(stored["point"])[None]
    problem = Problem.of(objective.likelihood)
    problem = problem.fix(np.isin(np.arange(u.size), list(objective.grids())), u)
    solution = solve(problem, u)
    saved = record.loglik if record.logpost is None else record.logpost
    now = problem.value(np.clip(u, problem.lower, problem.upper))[0]
    moved = record.status.code <= BOUNDARY and solution.value[0] > now + 1e-4
    if moved or not abs(now - saved) <= 1e-6 + 1e-9 * abs(saved) + 30 * solution.noise[0]:
        raise InputError(
            f"This is not the model of the saved fit: its maximum was {saved:.6f}, where this "
            f"model has {now:.6f}, or has no maximum."
        )
    if [variable.name for variable in objective.reported] != list(record.layout.dims):
        raise InputError(
            f"The saved fit's variables are {list(record.layout.dims)}, in this order."
        )
    return Fitted(objective, problem, solution)
