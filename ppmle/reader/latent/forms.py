"""Chooses the standard form of a continuous latent variable, for a fit and a prediction alike."""

from ppmle.algebra.node import Node
from ppmle.reader.latent.areas import standardise_areas
from ppmle.reader.latent.series import standardise_series
from ppmle.reader.latent.standard import StandardForm, standardise
from ppmle.reader.spec import Variable
from ppmle.reader.terms import Known


def standard_form(
    variable: Variable, z: Node, known: Known, varying: frozenset[str]
) -> StandardForm:
    """Do as ``standardise``, but keep a series or a field of areas sparse."""
    form = standardise_series(variable, z, known, varying)
    if form is None:
        form = standardise_areas(variable, z, known)
    if form is None:
        form = standardise(variable, z, known, varying)
    return form
