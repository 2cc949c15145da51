"""Packs graphs for another process, with what PyMC has registered for their Ops.

A ``CustomDist``, or a distribution defined in a script, has a class that exists only here.
cloudpickle copies the class, but its logp lives in PyMC's dispatch tables, which it does not copy.
"""

import pickle
import sys
from io import BytesIO
from typing import Any

import cloudpickle
from pymc.distributions import distribution, shape_utils
from pymc.logprob import abstract
from pytensor.graph.op import Op

_TABLES = {
    name: table
    for module in (abstract, distribution, shape_utils)
    for name, table in vars(module).items()
    if hasattr(table, "registry") and hasattr(table, "dispatch")
}


class _Packer(cloudpickle.Pickler):
    """Notes the classes of Op that it meets and that cannot be imported."""

    def __init__(self, file: BytesIO) -> None:
        super().__init__(file)
        self.local: list[type] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and issubclass(value, Op):
            home = sys.modules.get(value.__module__)
            if value.__module__ == "__main__" or getattr(home, value.__name__, None) is not value:
                self.local.append(value)
        return super().reducer_override(value)


def pack(value: Any) -> bytes:
    packer = _Packer(file := BytesIO())
    packer.dump(value)
    entries = [
        (name, kind, table.registry[kind])
        for name, table in _TABLES.items()
        for kind in packer.local
        if kind in table.registry
    ]
    packer.dump(entries)
    return file.getvalue()


def unpack(packed: bytes) -> Any:
    """Undo ``pack``. The bytes run as code, so they must come from this program and no file."""
    reader = pickle.Unpickler(BytesIO(packed))
    value = reader.load()
    for name, kind, function in reader.load():
        _TABLES[name].register(kind, function)
    return value
