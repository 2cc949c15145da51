"""The file that results are saved in: netCDF, with ArviZ's groups and one group of ppmle's own."""

import hashlib
import json
import os
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import xarray as xr

from ppmle.errors import InputError
from ppmle.inference.files.encoding import decode, encode

FORMAT = 1

_GROUP = "ppmle"
_LIBRARIES = ("ppmle", "pymc", "pytensor", "arviz", "numpy", "scipy", "xarray")


def _digest(arrays: list[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).tobytes())
    return digest.hexdigest()


def _portable(dataset: xr.Dataset) -> xr.Dataset:
    """Replace what netCDF cannot hold: a slash in a name, and labels that are objects."""
    odd = [name for name, labels in dataset.coords.items() if labels.dtype.kind not in "iufU"]
    labels = {name: list(map(str, dataset[name].values)) for name in odd}
    names = {name: str(name).replace("/", "∕") for name in {*dataset.variables, *dataset.dims}}
    return dataset.assign_coords(labels).rename({k: v for k, v in names.items() if k != v})


def write(
    path: str | os.PathLike[str],
    kind: str,
    content: Any,
    groups: Mapping[str, xr.Dataset],
    seed: int | None,
) -> None:
    """Write ``content``, beside ``groups`` for ArviZ. A failure leaves any earlier file whole."""
    arrays: list[np.ndarray] = []
    text = json.dumps(encode(content, arrays))
    arrays.append(np.frombuffer(text.encode(), np.uint8))
    attrs = {"format_version": FORMAT, "kind": kind, "sha256": _digest(arrays)}
    attrs |= {f"{name}_version": version(name) for name in _LIBRARIES}
    attrs |= {} if seed is None else {"seed": seed}
    own = xr.Dataset({f"a{k}": (f"n{k}", x.ravel()) for k, x in enumerate(arrays)}, attrs=attrs)
    tree = xr.DataTree.from_dict({**{k: _portable(x) for k, x in groups.items()}, _GROUP: own})
    tree.attrs = {k: v for k, v in attrs.items() if k != "sha256"}
    target = Path(path).expanduser().resolve()
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".ppmle-") as folder:
            tree.to_netcdf(draft := Path(folder, "draft.nc"), engine="h5netcdf")
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def read(path: str | os.PathLike[str]) -> tuple[str, Any]:
    """Return the kind of result in a file, and its content."""
    source = Path(path).expanduser()
    if not source.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        own = xr.load_dataset(source, group=_GROUP, engine="h5netcdf", mask_and_scale=False)
        found = int(own.attrs["format_version"])
        if found > FORMAT:
            raise InputError(
                f"{path} was saved by a newer ppmle, in format {found}; this one reads up to "
                f"format {FORMAT}. Upgrade ppmle."
            )
        arrays = [own[f"a{k}"].values for k in range(len(own.data_vars))]
        if _digest(arrays) != own.attrs["sha256"]:
            raise ValueError("its checksum is wrong")
        return own.attrs["kind"], decode(json.loads(arrays[-1].tobytes()), arrays)
    except InputError:
        raise
    except Exception as error:  # HDF5 reports damage by many kinds of exception
        raise InputError(
            f"{path} is damaged, or is not a result saved by ppmle ({error})."
        ) from None
