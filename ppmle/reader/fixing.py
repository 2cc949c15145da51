"""The variables that a user holds constant."""

from collections.abc import Mapping, Sequence
from typing import Any

from ppmle.core.arguments import read_point
from ppmle.core.likelihood import Point
from ppmle.errors import InputError
from ppmle.reader.spec import Variable


def read_fixed(given: Mapping[str, Any], free: Sequence[Variable], latent: set[str]) -> Point:
    """Check the user's ``fixed=``, given the free variables and the names of the latent ones."""
    fixed = read_point(given, {variable.name: variable.shape for variable in free}, "fixed")
    for name in fixed:
        if name in latent:
            raise InputError(f"{name} is latent, so it cannot be fixed. Leave it out of latent=.")
    return fixed
