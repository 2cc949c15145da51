"""The part of every exported scipy program that reads its data file."""

import json
from pathlib import Path

import numpy as np


def load(path: Path) -> dict:
    """Read the data, the starting values, and the axes along which to search."""
    inputs = {}
    for group, values in json.loads(path.read_text(encoding="utf-8")).items():
        inputs[group] = {name: np.array(value)[()] for name, value in values.items()}
    return inputs
