"""``export``: a model as a program in another framework."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pymc as pm

from ppmle.description.expressions import Untranslatable
from ppmle.engines import registry
from ppmle.engines.engine import data_path
from ppmle.errors import InputError, ModelError
from ppmle.inference.frameworks.comparing import fit_baseline
from ppmle.reader.describing.description import describe
from ppmle.reader.reading import read


def export(
    model: pm.Model,
    engine: str,
    path: str | PathLike[str] | None = None,
    *,
    start: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    weights: Any = None,
    potentials: str | Mapping[str, str] | None = None,
    latent: Sequence[str] | None = None,
    quadrature: int | None = None,
    seed: int = 0,
) -> str:
    """Return the source of a program that fits the model without PyMC or ppmle.

    Parameters
    ----------
    engine
        ``"scipy"``, ``"numpyro"``, ``"stan"`` or ``"r"``. It need not be installed.
    path
        Where to write the program. Its data file is written beside it, under the same name with
        ``.json`` added, and holds starting values about two standard errors from ppmle's fit.
    start, fixed, weights, potentials, latent, quadrature
        As for ``fit``.

    Raises
    ------
    ModelError
        Naming the part of the model that the engine cannot express.
    """
    framework = registry.engine(engine)
    target = Path(f"model{framework.suffix}" if path is None else path)
    if path is not None and (target.is_dir() or not target.parent.is_dir()):
        raise InputError(f"path must name a file in a folder that exists, not {str(target)!r}.")
    options = {"fixed": fixed, "weights": weights, "potentials": potentials, "latent": latent}
    options["quadrature"] = quadrature
    spec = read(model, **options)
    try:
        description = describe(spec)
        program = framework.translate(description, data_path(target).name)
    except Untranslatable as error:
        raise ModelError(f"The engine {framework.name} has no translation of {error}.") from None
    if path is not None:
        judge = fit_baseline(model, spec, description, options, start, seed)
        framework.write(description, judge.around.search, target)
    return program.source
