"""Format 1: every name that a file holds, and what it stands for today.

The quoted names on the left of these tables are in users' files, and never change. When something
is renamed in the code, only the right-hand side follows. Whatever has no entry cannot be saved. To
save something new, raise the format: see ``files.py``.
"""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import xarray as xr

from ppmle.core.correction import Correction
from ppmle.core.flat_design import FlatDesign
from ppmle.core.layout import Layout
from ppmle.core.options import LikelihoodOptions
from ppmle.core.status import Status
from ppmle.description.expressions import Expr, walk
from ppmle.records import comparison
from ppmle.records.comparison import ComparisonRecord, EngineResult, PosteriorRecord, SamplerResult
from ppmle.records.fit import CrossCheck, Finding, FitRecord, FitSnapshot, SavedFit
from ppmle.records.study import StudyRecord
from ppmle.storage.values import StatusWord, Tagged, as_label

Saved = SavedFit | StudyRecord | ComparisonRecord


@dataclass(frozen=True)
class _Codec:
    """Turns a value into what a file holds, and back."""

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _unchanged(value: Any) -> Any:
    return value


_PLAIN = _Codec(_unchanged, _unchanged)


def _optional(codec: _Codec) -> _Codec:
    return _Codec(
        lambda value: None if value is None else codec.write(value),
        lambda stored: None if stored is None else codec.read(stored),
    )


def _tuple_of(codec: _Codec) -> _Codec:
    return _Codec(
        lambda values: tuple(map(codec.write, values)),
        lambda stored: tuple(map(codec.read, stored)),
    )


def _dict_of(codec: _Codec, keys: _Codec = _PLAIN) -> _Codec:
    return _Codec(
        lambda values: {keys.write(key): codec.write(x) for key, x in values.items()},
        lambda stored: {keys.read(key): codec.read(x) for key, x in stored.items()},
    )


def _words(meanings: Mapping[str, Any]) -> _Codec:
    """Return the codec of a vocabulary, given what each of the file's words stands for."""
    words = {meaning: word for word, meaning in meanings.items()}

    def write(meaning: Any) -> str:
        if meaning not in words:
            raise TypeError(f"The file format has no word for {meaning!r}.")
        return words[meaning]

    return _Codec(write, meanings.__getitem__)


def _record(
    tag: str, kind: type, table: Mapping[str, tuple[str, _Codec]], optional: Container[str] = ()
) -> _Codec:
    """Return the codec of a dataclass, given each stored field's attribute and codec.

    An ``optional`` key is left out of a file where its attribute has the default.
    """
    unlisted = {field.name for field in fields(kind)} - {name for name, _ in table.values()}
    if unlisted:
        raise TypeError(f"The file format has no place for {sorted(unlisted)} of {kind.__name__}.")

    def write(record: Any) -> Tagged:
        stored = {
            key: codec.write(getattr(record, name))
            for key, (name, codec) in table.items()
            if key not in optional or not np.array_equal(getattr(record, name), getattr(kind, name))
        }
        return Tagged(tag, stored)

    def read(stored: Tagged) -> Any:
        if stored.tag != tag:
            raise ValueError(f"it has a {stored.tag} in place of a {tag}")
        values = {
            name: codec.read(stored.fields[key])
            for key, (name, codec) in table.items()
            if key in stored.fields or key not in optional
        }
        return kind(**values)

    return _Codec(write, read)


# An array holds a status as its position in this table.
_STATUSES = {
    "ok": Status.ok,
    "boundary": Status.boundary,
    "unidentified": Status.unidentified,
    "no_maximum": Status.no_maximum,
    "failed": Status.failed,
}
_STATUS_WORDS = _words(_STATUSES)
_STATUS = _Codec(
    lambda status: StatusWord(_STATUS_WORDS.write(status)),
    lambda stored: _STATUS_WORDS.read(stored.word),
)


def _write_codes(codes: np.ndarray) -> np.ndarray:
    positions = [list(_STATUSES).index(_STATUS_WORDS.write(status)) for status in Status]
    return np.array(positions, codes.dtype)[codes]


def _read_codes(stored: np.ndarray) -> np.ndarray:
    return np.array([status.code for status in _STATUSES.values()], stored.dtype)[stored]


_CODES = _Codec(_write_codes, _read_codes)

_LAYOUT = _record(
    "Layout",
    Layout,
    {
        "dims": ("dims", _dict_of(_PLAIN)),
        "shapes": ("shapes", _dict_of(_PLAIN)),
        "coords": ("coords", _dict_of(_tuple_of(_Codec(as_label, _unchanged)))),
    },
)

# A fit.

_FINDING = _record(
    "Finding",
    Finding,
    {
        "status": ("status", _STATUS),
        "names": ("names", _PLAIN),
        "text": ("text", _PLAIN),
        "remedy": ("remedy", _PLAIN),
        "reason": ("reason", _PLAIN),
    },
    optional={"reason"},
)
_FIT_RECORD = _record(
    "FitRecord",
    FitRecord,
    {
        "status": ("status", _STATUS),
        "layout": ("layout", _LAYOUT),
        "values": ("values", _PLAIN),
        "roles": ("roles", _PLAIN),
        "codes": ("codes", _CODES),
        "root": ("root", _PLAIN),
        "testable": ("testable", _PLAIN),
        "loglik": ("loglik", _PLAIN),
        "logpost": ("logpost", _PLAIN),
        "nobs": ("nobs", _PLAIN),
        "df": ("df", _PLAIN),
        "missing": ("missing", _PLAIN),
        "problems": ("problems", _tuple_of(_FINDING)),
        "notes": ("notes", _PLAIN),
        "starts": ("starts", _PLAIN),
        "reached": ("reached", _PLAIN),
        "other_values": ("other_values", _PLAIN),
        "other_logliks": ("other_logliks", _PLAIN),
        "fingerprint": ("fingerprint", _PLAIN),
        "measure": ("measure", _PLAIN),
        "seed": ("seed", _PLAIN),
        "errors": ("errors", _PLAIN),
        "degrees": ("degrees", _PLAIN),
        "estimator": ("estimator", _PLAIN),
    },
    optional={"errors", "degrees", "estimator"},
)
# A file may also have "better": a point in the search's own coordinates, of no use to a reader.
_CROSS_CHECK = _optional(
    _record(
        "Reference",
        CrossCheck,
        {
            "agrees": ("agrees", _PLAIN),
            "independent": ("independent", _PLAIN),
            "estimates": ("estimates", _PLAIN),
            "loglik": ("loglik", _PLAIN),
            "message": ("message", _PLAIN),
        },
    )
)
_PLOT_ARRAYS = {
    "name": "name",
    "whole": "integer",
    "empirical": "empirical",
    "theoretical": "theoretical",
    "residual": "residual",
    "fitted": "fitted",
    "observed": "observed",
    "mean": "mean",
    "edges": "edges",
    "counts": "counts",
    "expected": "expected",
    "logarithmic": "logarithmic",
    "grid": "grid",
    "curve": "curve",
    "steps": "steps",
    "step name": "step_name",
    "lower": "lower",
    "upper": "upper",
    "times": "times",
    "survival": "survival",
    "labels": "labels",
    "estimates": "estimates",
    "errors": "errors",
    "ranges": "ranges",
    "status": "status",
}
_PLOT = _optional(_dict_of(_PLAIN, keys=_words(_PLOT_ARRAYS)))
_FLAT_DESIGN = _optional(
    _record(
        "FlatDesign",
        FlatDesign,
        {
            "names": ("names", _PLAIN),
            "rank": ("rank", _PLAIN),
            "link": ("link", _PLAIN),
            "invariants": ("invariants", _PLAIN),
        },
    )
)
_CORRECTION = _optional(
    _record(
        "Correction",
        Correction,
        {
            "centre": ("centre", _PLAIN),
            "whitening": ("whitening", _PLAIN),
            "slope": ("slope", _PLAIN),
            "curvature": ("curvature", _PLAIN),
            "level": ("level", _PLAIN),
            "level error": ("level_error", _PLAIN),
            "moved": ("moved", _PLAIN),
        },
    )
)


def _write_formula(formula: Expr) -> list[dict[str, Any]]:
    """List a formula's steps, each of which names its operands by their places in the list."""
    places: dict[Expr, int] = {}
    steps: list[dict[str, Any]] = []
    for x in walk(formula):
        places[x] = len(steps)
        detail = x.detail and [(k.start, k.stop) if isinstance(k, slice) else k for k in x.detail]
        steps.append(
            {
                "operation": x.op,
                "operands": [places[arg] for arg in x.args],
                "shape": x.shape,
                "detail": detail,
                "value": None if x.args else x.value,
                "name": x.name,
            }
        )
    return steps


def _read_formula(steps: Any) -> Expr:
    made: list[Expr] = []
    for step in steps:
        args = tuple(made[place] for place in step["operands"])
        stored = step["detail"]
        detail = stored and tuple(slice(*k) if isinstance(k, tuple) else k for k in stored)
        made.append(
            Expr(step["operation"], args, step["shape"], detail, step["value"], step["name"])
        )
    return made[-1]


_FORMULAS = _dict_of(_optional(_Codec(_write_formula, _read_formula)))


def _write_fit(saved: SavedFit) -> dict[str, Any]:
    snapshot = saved.snapshot
    options = snapshot.options
    stored = {
        "point": snapshot.point,
        "potentials": list(options.potentials or ()),
        "options": {
            "priors": options.priors,
            "fixed": dict(options.fixed or {}),
            "weights": options.weights,
            "latent": options.latent,
            "quadrature": options.quadrature,
        },
        "row estimates": snapshot.row_estimates,
        "row errors": snapshot.row_errors,
        "plot": _PLOT.write(snapshot.plot),
        "conditional modes": snapshot.conditional_modes,
        "correction": _CORRECTION.write(options.correction),
        "derived": _FORMULAS.write(snapshot.derived) or None,
        "flat design": _FLAT_DESIGN.write(snapshot.flat_design),
    }
    return {
        "record": _FIT_RECORD.write(saved.record),
        "reference": _CROSS_CHECK.write(saved.cross_check),
        "stored": {key: value for key, value in stored.items() if value is not None},
    }


def _read_fit(content: dict[str, Any]) -> SavedFit:
    record = _FIT_RECORD.read(content["record"])
    stored = content["stored"]
    options = LikelihoodOptions(
        estimator=record.estimator,
        priors=stored["options"]["priors"],
        fixed=stored["options"]["fixed"],
        weights=stored["options"]["weights"],
        potentials=dict.fromkeys(stored["potentials"], "likelihood"),
        latent=stored["options"]["latent"],
        quadrature=stored["options"]["quadrature"],
        correction=_CORRECTION.read(stored.get("correction")),
    )
    snapshot = FitSnapshot(
        point=stored["point"],
        options=options,
        row_estimates=stored.get("row estimates"),
        row_errors=stored.get("row errors"),
        plot=_PLOT.read(stored.get("plot")),
        conditional_modes=stored.get("conditional modes"),
        derived=_FORMULAS.read(stored.get("derived", {})),
        flat_design=_FLAT_DESIGN.read(stored.get("flat design")),
    )
    return SavedFit(record, _CROSS_CHECK.read(content["reference"]), snapshot)


# A study.

_STUDY_ARRAYS = _words(
    {
        "true": "true",
        "limit": "limit",
        "limit_sd": "limit_sd",
        "regular": "regular",
        "starts": "starts",
        "relabellings": "relabellings",
        "curves": "curves",
        "status": "status",
        "loglik": "loglik",
        "moved": "moved",
        "null": "null",
        "estimates": "estimates",
        "codes": "codes",
        "se_hessian": "se_hessian",
        "se_expected": "se_expected",
        "se_opg": "se_opg",
        "se_sandwich": "se_sandwich",
        "se_cluster": "se_cluster",
        "degrees": "degrees",
        "scores": "scores",
        "information": "information",
        "lr": "lr",
        "rstar": "rstar",
    }
)
_STUDY_CODES = ("status", "codes")  # the stored arrays that hold statuses
_STUDY_DIMS = _words(
    {
        "estimator": "estimator",
        "truth": "truth",
        "n": "n",
        "replicate": "replicate",
        "profiled": "profiled",
        "element": "element",
        "parameter": "parameter",
        "curve": "curve",
        "point": "point",
    }
)
_STUDY_SETTINGS = _words(
    {
        "seed": "seed",
        "kinds": "kinds",
        "null": "null",
        "several": "several",
        "misspecified": "misspecified",
        "lagged": "lagged",
        "laplace": "laplace",
        "estimators": "estimators",
        "errors": "errors",
    }
)


def _write_study_data(data: xr.Dataset) -> xr.Dataset:
    arrays = {}
    for name, array in data.items():
        key = _STUDY_ARRAYS.write(name)
        values = _write_codes(array.values) if key in _STUDY_CODES else array.values
        arrays[key] = (tuple(map(_STUDY_DIMS.write, array.dims)), values)
    coords = {_STUDY_DIMS.write(dim): labels.values for dim, labels in data.coords.items()}
    settings = {_STUDY_SETTINGS.write(name): value for name, value in data.attrs.items()}
    return xr.Dataset(arrays, coords, settings)


def _read_study_data(stored: xr.Dataset) -> xr.Dataset:
    arrays = {}
    for key, array in stored.items():
        values = _read_codes(array.values) if key in _STUDY_CODES else array.values
        arrays[_STUDY_ARRAYS.read(key)] = (tuple(map(_STUDY_DIMS.read, array.dims)), values)
    coords = {_STUDY_DIMS.read(dim): labels.values for dim, labels in stored.coords.items()}
    settings = {_STUDY_SETTINGS.read(key): value for key, value in stored.attrs.items()}
    return xr.Dataset(arrays, coords, settings)


_STUDY = _record(
    "StudyRecord",
    StudyRecord,
    {
        "layout": ("layout", _LAYOUT),
        "data": ("data", _Codec(_write_study_data, _read_study_data)),
    },
)

# A comparison.

_VERDICT = _words(
    {
        **{word: str(status) for word, status in _STATUSES.items()},  # for ppmle's own row
        "agrees": comparison.AGREES,
        "stopped early": comparison.STOPPED_EARLY,
        "found a higher point": comparison.HIGHER,
        "other standard errors": comparison.OTHER_ERRORS,
        "another density": comparison.ANOTHER_DENSITY,
        "cannot translate": comparison.UNTRANSLATABLE,
        "failed": comparison.FAILED,
        "the same": comparison.SAME,
        "the same up to a constant": comparison.CONSTANT,
        "different": comparison.DIFFERENT,
        "the same, with priors": comparison.WITH_PRIORS,
        "the reference": comparison.REFERENCE,
        "not converged": comparison.NOT_CONVERGED,
        "another posterior": comparison.ANOTHER_POSTERIOR,
    }
)
_ENGINE_RESULT = _record(
    "EngineResult",
    EngineResult,
    {
        "verdict": ("verdict", _VERDICT),
        "message": ("message", _PLAIN),
        "estimates": ("estimates", _PLAIN),
        "se": ("se", _PLAIN),
        "loglik": ("loglik", _PLAIN),
        "constant": ("constant", _PLAIN),
        "density_digits": ("density_digits", _PLAIN),
        "estimate_digits": ("estimate_digits", _PLAIN),
        "se_digits": ("se_digits", _PLAIN),
        "optimiser": ("optimiser", _PLAIN),
        "setup_time": ("setup_time", _PLAIN),
        "fit_time": ("fit_time", _PLAIN),
    },
)
_SAMPLER_RESULT = _record(
    "SamplerResult",
    SamplerResult,
    {
        "verdict": ("verdict", _VERDICT),
        "message": ("message", _PLAIN),
        "summary": ("summary", _PLAIN),
        "divergences": ("divergences", _PLAIN),
        "seconds": ("seconds", _PLAIN),
    },
)
_POSTERIOR = _record(
    "Posterior",
    PosteriorRecord,
    {
        "mode_status": ("mode_status", _VERDICT),
        "mode": ("mode", _PLAIN),
        "samplers": ("samplers", _dict_of(_SAMPLER_RESULT)),
    },
)
_COMPARISON = _record(
    "Comparison",
    ComparisonRecord,
    {
        "baseline": ("baseline", _ENGINE_RESULT),
        "results": ("results", _dict_of(_ENGINE_RESULT)),
        "absent": ("absent", _PLAIN),
        "posterior": ("posterior", _optional(_POSTERIOR)),
        "ranges": ("ranges", _PLAIN),
    },
    optional={"posterior", "ranges"},
)

_KINDS: dict[str, tuple[type, _Codec]] = {
    "fit": (SavedFit, _Codec(_write_fit, _read_fit)),
    "study": (StudyRecord, _STUDY),
    "comparison": (ComparisonRecord, _COMPARISON),
}


def to_content(saved: Saved) -> tuple[str, Any]:
    """Return the kind of a result, and what its file holds."""
    for kind, (record_type, codec) in _KINDS.items():
        if isinstance(saved, record_type):
            return kind, codec.write(saved)
    raise TypeError(f"The file format has no place for a {type(saved).__name__}.")


def from_content(kind: str, content: Any) -> Saved:
    """Undo ``to_content``."""
    return _KINDS[kind][1].read(content)
