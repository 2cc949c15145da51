"""The file that a result is saved in: netCDF, with ArviZ's groups and one group of ppmle's own.

To change what is saved, raise ``FORMAT``, describe the new format in a module like ``format1``, add
a migration from the old content to the new, and add a folder of files to tests/data/saved.
"""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ppmle.core.writing import write_whole
from ppmle.errors import InputError
from ppmle.storage.format1 import Saved, from_content, to_content
from ppmle.storage.values import decode, encode

FORMAT = 1

# By a format's number: what turns its content, for a kind of result, into the next format's.
MIGRATIONS: dict[int, Callable[[str, Any], Any]] = {}

_GROUP = "ppmle"
_LIBRARIES = ("ppmle", "pymc", "pytensor", "arviz", "numpy", "scipy", "xarray")


def write(
    path: str | os.PathLike[str], saved: Saved, groups: Mapping[str, xr.Dataset], seed: int | None
) -> None:
    """Write a result, beside ``groups`` for ArviZ. A failure leaves any earlier file whole."""
    kind, content = to_content(saved)
    arrays: list[np.ndarray] = []
    text = json.dumps(encode(content, arrays))
    arrays.append(np.frombuffer(text.encode(), np.uint8))

    origin: dict[str, Any] = {"format_version": FORMAT, "kind": kind}
    origin |= {f"{name}_version": version(name) for name in _LIBRARIES}
    if seed is not None:
        origin["seed"] = seed
    flat = {f"a{k}": (f"n{k}", array.ravel()) for k, array in enumerate(arrays)}
    own = xr.Dataset(flat, attrs=origin | {"sha256": _digest(arrays)})
    portable = {name: _portable(group) for name, group in groups.items()}
    tree = xr.DataTree.from_dict(portable | {_GROUP: own})
    tree.attrs = origin

    # In memory first: HDF5 does not survive a write that fails.
    content_bytes = BytesIO()
    tree.to_netcdf(content_bytes, engine="h5netcdf")
    write_whole(path, content_bytes.getvalue())


def read(path: str | os.PathLike[str]) -> Saved:
    """Return the result in a file of this format or of any earlier one."""
    source = Path(path).expanduser()
    if not source.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        own = xr.load_dataset(source, group=_GROUP, engine="h5netcdf", mask_and_scale=False)
        found = int(own.attrs["format_version"])
        if found <= FORMAT:
            return _migrated(own, found)
    except Exception as error:  # HDF5 reports damage by many kinds of exception
        raise InputError(
            f"{path} is damaged, or is not a result saved by ppmle ({error})."
        ) from None
    raise InputError(
        f"{path} was saved by a newer ppmle, in format {found}; this one reads up to "
        f"format {FORMAT}. Upgrade ppmle."
    )


def _migrated(own: xr.Dataset, found: int) -> Saved:
    arrays = [own[f"a{k}"].values for k in range(len(own.data_vars))]
    if _digest(arrays) != own.attrs["sha256"]:
        raise ValueError("its checksum is wrong")
    kind = own.attrs["kind"]
    content = decode(json.loads(arrays[-1].tobytes()), arrays)
    for earlier in range(found, FORMAT):
        content = MIGRATIONS[earlier](kind, content)
    return from_content(kind, content)


def _digest(arrays: list[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).tobytes())
    return digest.hexdigest()


def _portable(dataset: xr.Dataset) -> xr.Dataset:
    """Replace what netCDF cannot hold, in the groups for ArviZ. ppmle's own group keeps it all."""
    as_text = {
        dim: [_portable_text(label) for label in labels.values]
        for dim, labels in dataset.coords.items()
        if labels.dtype.kind not in "iuf"
    }
    names = {x: _portable_name(str(x)) for x in {*dataset.variables, *dataset.dims}}
    return dataset.assign_coords(as_text).rename({x: new for x, new in names.items() if x != new})


def _portable_text(label: Any) -> str:
    return str(label).replace("\0", "␀").encode(errors="backslashreplace").decode()


def _portable_name(name: str) -> str:
    """HDF5 reads a name as a path."""
    return _portable_text(name).replace("/", "∕") if name.strip(".") else f"{name}_"
