"""Pickles graphs for another process, with what PyMC has registered for their Ops.

A ``CustomDist``, or a distribution defined in a script, has a class that exists only here.
cloudpickle copies the class, but its logp lives in PyMC's dispatch tables, which it does not copy.
So two pickles are written to one stream: the value, and then the tables' entries for such classes.
They share a memo, so that the entries name the very classes that the value is rebuilt with.
"""

import pickle
import sys
from collections.abc import Callable
from io import BytesIO
from typing import Any

import cloudpickle
from pymc.distributions import distribution, shape_utils
from pymc.logprob import abstract
from pytensor.graph.op import Op

# PyMC's `functools.singledispatch` functions, such as `_logprob`, by name.
_DISPATCH_TABLES = {
    name: table
    for module in (abstract, distribution, shape_utils)
    for name, table in vars(module).items()
    if hasattr(table, "registry") and hasattr(table, "dispatch")
}


class _OpPickler(cloudpickle.Pickler):
    """Notes the classes of Op that it meets and that another process could not import."""

    def __init__(self, file: BytesIO) -> None:
        super().__init__(file)
        self.local_classes: list[type] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and issubclass(value, Op) and not _is_importable(value):
            self.local_classes.append(value)
        return super().reducer_override(value)


def _is_importable(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return kind.__module__ != "__main__" and getattr(module, kind.__name__, None) is kind


def pack(value: Any) -> bytes:
    """Pickle a value that may hold PyMC's graphs, for ``unpack`` to read in another process."""
    file = BytesIO()
    pickler = _OpPickler(file)
    pickler.dump(value)
    entries: list[tuple[str, type, Callable[..., Any]]] = []
    for name, table in _DISPATCH_TABLES.items():
        for kind in pickler.local_classes:
            if kind in table.registry:
                entries.append((name, kind, table.registry[kind]))
    pickler.dump(entries)
    return file.getvalue()


def unpack(packed: bytes) -> Any:
    """Undo ``pack``. The bytes run as code, so they must come from this program and no file."""
    unpickler = pickle.Unpickler(BytesIO(packed))
    value = unpickler.load()
    entries = unpickler.load()
    for name, kind, function in entries:
        _DISPATCH_TABLES[name].register(kind, function)
    return value
