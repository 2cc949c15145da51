"""Plain values as JSON and a list of arrays. Only the types listed here go in, and never code."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr


@dataclass(frozen=True)
class Tagged:
    """A record as a file has it: a tag and fields, whose names belong to the format."""

    tag: str
    fields: dict[str, Any]


@dataclass(frozen=True)
class StatusWord:
    """A status, by the word that a file has for it."""

    word: str


def as_label(label: Any) -> Any:
    """Return a user's label as it can be saved: one of some other type keeps its printed text."""
    if isinstance(label, tuple):
        return tuple(map(as_label, label))
    if isinstance(label, np.timedelta64):  # NumPy counts it as an integer
        return str(label)
    kept = str | int | float | np.number | np.bool_ | np.datetime64 | pd.Timestamp | None
    return label if isinstance(label, kept) else str(label)


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return ``value`` as JSON, in which each numeric array is its position in ``arrays``.

    Raises
    ------
    TypeError
        For a value of any other type, which could not be read back.
    """

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays) for item in items]

    match value:
        case Tagged(tag, fields):
            return {"record": tag, "fields": dict(zip(fields, each(fields.values())))}
        case StatusWord(word):
            return {"status": word}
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
            items = value.astype(np.int64) if value.dtype.kind == "m" else value
            labels = each(map(as_label, items.flat))
            return {"items": labels, "shape": value.shape, "dtype": value.dtype.str}
        case list() | tuple() | range():
            return {"tuple": each(value)}
        case dict():
            return {"keys": each(value), "values": each(value.values())}
        case xr.Dataset():
            variables = {name: (x.dims, x.values) for name, x in value.items()}
            coords = {name: (x.dims, x.values) for name, x in value.coords.items()}
            return {"dataset": each([variables, coords, value.attrs])}
        case pd.DataFrame():
            return {"frame": each([value.to_numpy(), list(value.index), list(value.columns)])}
    raise TypeError(f"The file format has no place for a {type(value).__name__}.")


def decode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Undo ``encode``. Every sequence comes back as a tuple."""

    def each(items: Any) -> list[Any]:
        return [decode(item, arrays) for item in items]

    match value:
        case {"record": tag, "fields": fields}:
            return Tagged(tag, dict(zip(fields, each(fields.values()))))
        case {"status": word}:
            return StatusWord(word)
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
        case {"keys": keys, "values": values}:
            return dict(zip(each(keys), each(values)))
        case {"dataset": parts}:
            return xr.Dataset(*each(parts))
        case {"frame": parts}:
            values, index, columns = each(parts)
            return pd.DataFrame(values, list(index), list(columns))
        case dict() | list():
            raise ValueError("it holds a value of an unknown type")
    return value
