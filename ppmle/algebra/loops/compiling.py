"""Compiles a function with Numba, and keeps the machine code on disk where that can be done."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# Numba sees a change only in a function's own file, and not in those that it calls or reads.
_SOURCES = ("instructions.py", "interpreter.py")
_VERSION = zlib.crc32(b"".join(Path(__file__).with_name(name).read_bytes() for name in _SOURCES))
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

# For a function that only compiled code calls. It is kept on disk as part of its caller.
inner = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


def compiled(signature: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that compiles a function at once, or loads it from the cache."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        function.__qualname__ += f"_{_VERSION:08x}"
        try:
            return numba.njit(signature, cache=True, **_OPTIONS)(function)
        except Exception:  # the cache is read-only, full or damaged; any other fault comes again
            return numba.njit(signature, **_OPTIONS)(function)

    return decorate
