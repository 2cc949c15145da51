"""``ppmle.load``."""

from dataclasses import replace
from os import PathLike

import pymc as pm

from ppmle.fitting.outcome import FitOutcome
from ppmle.fitting.restoring import restore_maximum
from ppmle.reader.model import read_model
from ppmle.records.fit import SavedFit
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
    if model is None:
        return Fit(FitOutcome(saved.record, saved.cross_check), saved.snapshot)

    options = saved.snapshot.options
    in_likelihood = options.potentials or ()
    roles = {
        potential.name: "likelihood" if potential.name in in_likelihood else "prior"
        for potential in getattr(model, "potentials", ())
    }
    read = read_model(model, replace(options, potentials=roles))
    maximum = restore_maximum(saved.record, saved.snapshot.point, read)
    return Fit(FitOutcome(saved.record, saved.cross_check, maximum))
