"""A Stan program as MODEL, with a JSON file as FILE."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

from ppmle.errors import InputError

if TYPE_CHECKING:
    import numpy as np


def is_stan(name: str) -> bool:
    """Whether a MODEL argument names a Stan program."""
    return name.lower().endswith(".stan")


def json_column(path: Path, name: str) -> np.ndarray:
    """Return a list in a data file that has been imported, for ``--weights`` or ``--cluster``."""
    import numpy as np

    values = json.loads(path.read_bytes()).get(name)
    if not isinstance(values, list) or not all(isinstance(x, int | float | str) for x in values):
        raise InputError(f"{path.name} needs a list {name!r}, with a value for every row.")
    return np.array(values)
