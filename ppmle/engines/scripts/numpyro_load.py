"""The part of every exported NumPyro program that reads its data file."""

import json
from pathlib import Path

import jax.numpy as jnp
import numpyro


def load(path: Path) -> dict:
    """Read the data and the starting values, in double precision."""
    numpyro.enable_x64()
    groups = json.loads(path.read_text(encoding="utf-8"))
    # A size stays a Python integer, since JAX must know every shape as it traces the model.
    data = {name: x if isinstance(x, int) else jnp.array(x) for name, x in groups["data"].items()}
    start = {name: jnp.array(x) for name, x in groups["start"].items()}
    return {"data": data, "start": start}
