"""What commands write: valid JSON, and files that never replace an input."""

import json
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from ppmle.errors import InputError


def output_option(flag: str, help: str) -> Callable:
    """Return an option that names a file to write."""
    return click.option(flag, type=click.Path(dir_okay=False, path_type=Path), help=help)


force_option = click.option("--force", is_flag=True, help="Replace output files that exist.")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path], force: bool) -> None:
    """Refuse, before any work is done, outputs that cannot be written or would destroy a file."""
    paths = [path for path in outputs if path is not None]
    sources = [source for source in inputs if os.path.exists(source)]
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise InputError("Two outputs have the same file name.")
    for path in paths:
        if not os.path.isdir(path.parent):
            raise InputError(f"Cannot write {str(path)!r}: its folder does not exist.")
        if not os.path.exists(path):
            continue
        if any(path.samefile(source) for source in sources):
            raise InputError(f"{str(path)!r} is an input; choose another name for the output.")
        if not path.is_file():
            raise InputError(f"Cannot write {str(path)!r}: it is not an ordinary file.")
        if not force:
            raise InputError(f"{str(path)!r} exists. Give --force to replace it.")


def write(path: Path, writer: Callable[[Path], Any]) -> None:
    """Have ``writer`` make the file under another name, so that a failure leaves no half of it."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".ppmle-") as folder:
            draft = Path(folder, path.name)
            writer(draft)
            draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error


def echo_json(document: Mapping[str, Any]) -> None:
    """Print JSON, with null for NaN and "inf" or "-inf" for an infinity."""
    click.echo(json.dumps(_plain(document), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | float | None) else str(value)
