"""Results as JSON and a list of arrays. Only the listed types come back, and never code."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppmle.core.layout import Layout
from ppmle.core.status import Status
from ppmle.inference.fits.reference import Reference
from ppmle.inference.frameworks.comparison import Comparison, EngineResult
from ppmle.records.fit import Finding, FitRecord
from ppmle.records.study import StudyRecord

# These names, and those of the records' fields, are part of the file format.
_RECORDS: dict[str, type] = {
    kind.__name__: kind
    for kind in (Comparison, EngineResult, Finding, FitRecord, Layout, Reference, StudyRecord)
}


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return ``value`` as JSON, in which each numeric array is its position in ``arrays``."""

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays) for item in items]

    match value:
        case Status():
            return {"status": str(value)}
        case pd.Timestamp():
            return {"timestamp": value.isoformat()}
        case np.datetime64():
            return {"datetime": str(value)}
        case np.number() | np.bool_() | np.str_() if not isinstance(value, np.timedelta64):
            return value.item()
        case None | str() | int() | float():
            return value
        case np.ndarray() if value.dtype.kind in "biuf":
            arrays.append(value)
            return {"array": len(arrays) - 1, "shape": value.shape}
        case np.ndarray():
            return {"items": each(value.flat), "shape": value.shape, "dtype": value.dtype.str}
        case list() | tuple() | range():
            return {"tuple": each(value)}
        case xr.Dataset():
            parts = [{k: (v.dims, v.values) for k, v in x.items()} for x in (value, value.coords)]
            return {"dataset": each([*parts, value.attrs])}
        case pd.DataFrame():
            return {"frame": each([value.to_numpy(), list(value.index), list(value.columns)])}
        case dict():
            return {"keys": each(value), "values": each(value.values())}
        case _ if is_dataclass(value) and type(value).__name__ in _RECORDS:
            content = {f.name: encode(getattr(value, f.name), arrays) for f in fields(value)}
            return {"record": type(value).__name__, "fields": content}
    return str(value)  # a label of some other type keeps the text that it prints as


def decode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Undo ``encode``."""

    def each(items: Any) -> list[Any]:
        return [decode(item, arrays) for item in items]

    match value:
        case {"status": name}:
            return Status(name)
        case {"timestamp": text}:
            return pd.Timestamp(text)
        case {"datetime": text}:
            return np.datetime64(text)
        case {"array": position, "shape": shape}:
            return arrays[position].reshape(shape)
        case {"items": items, "shape": shape, "dtype": dtype}:
            return np.fromiter(each(items), object).astype(dtype).reshape(shape)
        case {"tuple": items}:
            return tuple(each(items))
        case {"dataset": parts}:
            return xr.Dataset(*each(parts))
        case {"frame": parts}:
            values, index, columns = each(parts)
            return pd.DataFrame(values, list(index), list(columns))
        case {"keys": keys, "values": values}:
            return dict(zip(each(keys), each(values)))
        case {"record": name, "fields": content}:
            return _RECORDS[name](**dict(zip(content, each(content.values()))))
    return value
