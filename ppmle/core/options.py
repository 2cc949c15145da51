"""The options that, with a declared model, define a likelihood."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ppmle.core.correction import Correction

ML = "ml"
REML = "reml"
FIRTH = "firth"
ESTIMATORS = (ML, REML, FIRTH)


@dataclass(frozen=True, kw_only=True)
class LikelihoodOptions:
    """The options as the user gave them. ``ppmle.fit`` documents each, and the reader checks it.

    The ``correction`` is no option of the user's. A fit measures it, and a saved one keeps it.
    """

    estimator: str = ML
    priors: bool = False
    fixed: Mapping[str, Any] | None = None
    weights: Any = None
    potentials: str | Mapping[str, str] | None = None
    latent: Sequence[str] | None = None
    quadrature: int | None = None
    correction: Correction | None = None
