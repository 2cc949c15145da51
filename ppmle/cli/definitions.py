"""The functions that MODEL can name: the catalogue's, or one in a user's file."""

import difflib
import inspect
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ppmle
from ppmle.errors import InputError, ModelError, PpmleError


@dataclass(frozen=True)
class Definition:
    """A function that returns a model; ``path`` is None for the catalogue's."""

    name: str
    function: Callable[..., Any]
    path: Path | None = None

    @property
    def takes_table(self) -> bool:
        """Whether its first argument is the whole table, and not one column."""
        return self.path is not None or "formula" in self.arguments

    @property
    def arguments(self) -> dict[str, bool]:
        """The arguments after the data, each with whether it is required."""
        found: dict[str, bool] = {}
        for given in list(inspect.signature(self.function).parameters.values())[1:]:
            if given.kind == given.VAR_KEYWORD and self.path is None:
                found |= dict.fromkeys(ppmle.models.Limits.__annotations__, False)
            elif given.kind not in (given.VAR_KEYWORD, given.VAR_POSITIONAL):
                found[given.name] = given.default is given.empty
        return {name: required for name, required in found.items() if name != "priors"}

    def takes(self, argument: str) -> bool:
        """Whether the function accepts this keyword."""
        kinds = [given.kind for given in inspect.signature(self.function).parameters.values()]
        takes_any = self.path is not None and inspect.Parameter.VAR_KEYWORD in kinds
        return takes_any or argument in self.arguments

    def build(self, data: Any, arguments: dict[str, Any]) -> Any:
        """Call the function, and check that it returns a model."""
        if self.path is None:
            return self.function(data, **arguments)
        import pymc as pm

        with _blaming(self.path):
            model = self.function(data, **arguments)
        if not isinstance(model, pm.Model):
            raise ModelError(f"{self.name} must return a pm.Model, not {type(model).__name__}.")
        return model


def catalogue() -> dict[str, Definition]:
    """Return the catalogue's definitions by name."""
    return {f.__name__: Definition(f.__name__, f) for f in ppmle.models.CATALOGUE}


def find_definition(name: str) -> Definition:
    """Return what a MODEL argument names."""
    if path := source_path(name):
        return _from_file(name, path)
    if name.lower().endswith(".py"):
        raise InputError(f"Name the function too, as in {name}:model.")
    known = catalogue()
    key = name.lower().replace("-", "_")
    if key not in known:
        close = difflib.get_close_matches(key, known, n=1)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise InputError(
            f"There is no model {name!r}. {hint}`ppmle models` lists the catalogue; your own is "
            "file.py:function."
        )
    return known[key]


def source_path(name: str) -> Path | None:
    """Return the file in a MODEL of the form ``file.py:function``."""
    path = name.rpartition(":")[0]
    return Path(path) if path.lower().endswith(".py") else None


def _from_file(name: str, path: Path) -> Definition:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from error
    module = types.ModuleType("__ppmle_model__")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    sys.path.append(str(path.resolve().parent))  # so that it can import its neighbours
    with _blaming(path):
        exec(compile(source, str(path), "exec"), vars(module))
    del sys.modules[module.__name__]  # workers cannot import it, so it must be sent by value
    attribute = name.rpartition(":")[2]
    function = getattr(module, attribute, None)
    if not isinstance(function, types.FunctionType | partial):
        raise InputError(f"{path} has no function {attribute!r}.")
    return Definition(name, function, path)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Report a failure in the user's code by its line; keep what it prints out of the result."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except PpmleError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        cause = "\n".join(str(error).splitlines()[:5])
        raise ModelError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {cause}") from error
