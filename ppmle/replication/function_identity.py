"""Tells whether a user's estimator is the one that a checkpoint was made with.

Neither its code nor its answers would do alone. The code does not show a change in a library or a
file, and a few answers do not show a change in a branch that is seldom taken. So both are kept.
"""

import dis
import site
import sys
from collections.abc import Iterator, Mapping
from functools import cache, partial
from hashlib import sha256
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ppmle.replication.functions import FunctionExperiment

_SAME_ANSWER = 1e-8  # relative: another processor may round differently, and a solver amplify that
_DEEPEST = 12  # references that are followed from the function; any further, only answers tell

Identity = dict[str, Any]  # as JSON


def identify(job: FunctionExperiment) -> Identity:
    """Return digests of the function's code and of the values that it reads, and some answers.

    A value that calls change, such as a counter, is no part of the rule and is left out. So are
    the answers, if they are random.
    """
    before = _digests(job.function)
    first = job.probe()
    second = job.probe()
    after = _digests(job.function)
    return {
        "parts": {path: digest for path, digest in before.items() if after.get(path) == digest},
        "answers": first.tolist() if np.array_equal(first, second, equal_nan=True) else None,
    }


def is_same_function(one: Identity, other: Identity) -> bool:
    """Whether two identities agree in all that both of them hold."""
    shared = one["parts"].keys() & other["parts"].keys()
    if any(one["parts"][path] != other["parts"][path] for path in shared):
        return False
    if one["answers"] is None or other["answers"] is None:
        return True
    if len(one["answers"]) != len(other["answers"]):
        return False
    return np.allclose(one["answers"], other["answers"], _SAME_ANSWER, 0, equal_nan=True)


def _digests(function: Any) -> dict[str, str]:
    """Return a digest of the function's own code, and one of each value that it refers to."""
    own, references = _opened(function)
    digests = {name: _digest(value, (id(function),)) for name, value in references.items()}
    return {"": sha256(own).hexdigest(), **digests}


def _digest(value: Any, within: tuple[int, ...]) -> str:
    if id(value) in within or len(within) > _DEEPEST:
        return ""
    own, references = _opened(value)
    digest = sha256(own)
    for name, each in references.items():
        digest.update(f"{name}={_digest(each, (*within, id(value)))}".encode(errors="replace"))
    return digest.hexdigest()


def _opened(value: Any) -> tuple[bytes, Mapping[str, Any]]:
    """Return a value's own content, and the other values that it refers to, by name."""
    match value:
        case None | Number() | str() | bytes() | np.bool_() | range() | slice():
            return ascii(value).encode(), {}
        case CodeType():  # less its name, its file and its line numbers
            return value.co_code, {"constants": value.co_consts, "names": value.co_names}
        case FunctionType() if not _is_installed(value.__globals__.get("__name__")):
            return _digest(value.__code__, ()).encode(), dict(_references(value))
        case MethodType():
            return b"method", {"function": value.__func__, **_opened(value.__self__)[1]}
        case partial():
            return b"partial", {"func": value.func, "args": value.args, "named": value.keywords}
        case dict():
            return b"dict", {_key(key): each for key, each in list(value.items())}
        case list() | tuple():
            return f"{len(value)} items".encode(), {str(k): x for k, x in enumerate(value)}
        case set() | frozenset():
            return ascii(sorted(map(_key, value))).encode(), {}
        case ModuleType():
            return value.__name__.encode(), {}
        case type() if not _is_installed(value.__module__):
            members = {k: x for k, x in vars(value).items() if k[:2] != "__" or k == "__call__"}
            return b"class", {"bases": value.__bases__, **members}
        case FunctionType() | type():
            return f"{value.__module__}.{value.__qualname__}".encode(), {}
    if isinstance(value, np.ndarray) or hasattr(type(value), "to_numpy"):
        array = np.asarray(value)
        if array.dtype.hasobject:
            return ascii([_key(x) for x in array.flat]).encode(), {}
        return f"{array.dtype}{array.shape}".encode() + array.tobytes(), {}
    attributes = {} if _is_installed(type(value).__module__) else getattr(value, "__dict__", {})
    return b"object", {"class": type(value), **attributes}


def _key(key: Any) -> str:
    """An arbitrary object prints its address, which differs in every process."""
    return ascii(key) if isinstance(key, Number | str | bytes) else _digest(key, ())


def _references(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Yield a function's defaults, and the variables that it reads from outside."""
    for k, default in enumerate(function.__defaults__ or ()):
        yield f"default {k}", default
    for name, default in (function.__kwdefaults__ or {}).items():
        yield f"default {name}", default
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        try:
            yield name, cell.cell_contents
        except ValueError:  # not yet assigned
            continue
    for name in _global_names(function.__code__):
        if name in function.__globals__:
            yield name, function.__globals__[name]


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


@cache
def _is_installed(module: str | None) -> bool:
    """Whether a module is a library's, and not one that the user is writing."""
    package = str(module).partition(".")[0]
    if package == "ppmle" or package in sys.stdlib_module_names:
        return True
    file = getattr(sys.modules.get(package), "__file__", None)
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    return package != "__main__" and any(map(Path(file or "").is_relative_to, folders))
