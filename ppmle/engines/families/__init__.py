"""The distributions that the engines know, by the name of PyTensor's random variable."""

from ppmle.description.expressions import Untranslatable
from ppmle.engines.families.continuous import CONTINUOUS
from ppmle.engines.families.discrete import DISCRETE
from ppmle.engines.families.multivariate import MULTIVARIATE
from ppmle.engines.families.row import Family

FAMILIES = {row.name: row for row in (*CONTINUOUS, *DISCRETE, *MULTIVARIATE)}


def family(name: str) -> Family:
    """Return a row of the table, or raise ``Untranslatable`` if there is none."""
    if name not in FAMILIES:
        raise Untranslatable(f"the distribution {name}")
    return FAMILIES[name]
