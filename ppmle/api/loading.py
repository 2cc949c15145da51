"""``ppmle.load``."""

from dataclasses import replace
from functools import partial
from os import PathLike

import pymc as pm

from ppmle.core.wording import listed
from ppmle.errors import warn
from ppmle.fitting.derived import without_variables
from ppmle.fitting.outcome import FitOutcome
from ppmle.fitting.restoring import restore_maximum
from ppmle.reader.formulas import as_tensor, restorable
from ppmle.reader.model import PyMCModel, read_model
from ppmle.records.fit import FitRecord, SavedFit
from ppmle.records.study import StudyRecord
from ppmle.results.comparison import Comparison
from ppmle.results.fit import Fit
from ppmle.results.study import Study
from ppmle.storage import files


def load(path: str | PathLike[str], model: pm.Model | None = None) -> Fit | Study | Comparison:
    """Read a saved fit, study or comparison.

    Parameters
    ----------
    model
        For a fit, the model with the data that it was fitted to. Without it the fit prints,
        summarises and plots, and whatever needs the likelihood asks for the model.
    """
    saved = files.read(path)
    if isinstance(saved, StudyRecord):
        return Study(saved)
    if not isinstance(saved, SavedFit):
        return Comparison(saved)
    snapshot = saved.snapshot
    if model is None:
        return Fit(
            FitOutcome(saved.record, saved.cross_check, None, snapshot.flat_design), snapshot
        )

    options = snapshot.options
    in_likelihood = options.potentials or ()
    declared = getattr(getattr(model, "backend", None), "model", model)  # Bambi's, if it is one
    roles = {
        potential.name: "likelihood" if potential.name in in_likelihood else "prior"
        for potential in getattr(declared, "potentials", None) or ()
    }
    read = read_model(model, replace(options, potentials=roles))
    read, record = _with_derived(read, saved)
    maximum = restore_maximum(record, snapshot.point, read)
    return Fit(FitOutcome(record, saved.cross_check, maximum))


def _with_derived(model: PyMCModel, saved: SavedFit) -> tuple[PyMCModel, FitRecord]:
    """Give the model the saved fit's derived quantities, and take the rest out of its record."""
    derived = saved.snapshot.derived
    if not derived:
        return model, saved.record
    kept = restorable(derived)
    lost = [name for name in derived if name not in kept]
    if lost:
        warn(
            f"The formula of {listed(lost)} has a loop or an operation that a file cannot hold, so "
            "the loaded fit goes without. Call derive again."
        )
    dims = dict(saved.record.layout.dims)
    rows = saved.snapshot.row_estimates
    if rows is not None:
        dims |= {str(name): tuple(map(str, x.dims)) for name, x in rows.items()}
    functions = {name: partial(as_tensor, formula) for name, formula in kept.items()}
    return model.with_derived(functions, dims), without_variables(saved.record, lost)
