"""The functions that MODEL can name: the catalogue's, or one in a user's file."""

from __future__ import annotations

import difflib
import inspect
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import ppmle
from ppmle.errors import InputError, ModelError, PpmleError

if TYPE_CHECKING:
    import pandas as pd
    import pymc as pm

_PYMC_INTEGERS = 2**31
_EXACT_FLOATS = 2**53  # a larger integer is an identifier, and keeps every digit
_MAX_ERROR_LINES = 5  # PyTensor's errors go on for pages, and the cause comes first


@dataclass(frozen=True)
class ModelFunction:
    """A function from data to a PyMC model.

    Attributes
    ----------
    name
        A name in the catalogue, or ``file.py:function``.
    function
        Takes the data first, and the rest by keyword.
    path
        The user's file that defines it; None for the catalogue's.
    """

    name: str
    function: Callable[..., pm.Model]
    path: Path | None = None

    @property
    def in_catalogue(self) -> bool:
        """Whether it is one of ``ppmle.models``, and not the user's own."""
        return self.path is None

    @property
    def takes_table(self) -> bool:
        """Whether its first argument is the whole table, and not one column."""
        return not self.in_catalogue or "formula" in self.arguments

    @property
    def arguments(self) -> dict[str, bool]:
        """The arguments that a command can give it, each with whether it is required."""
        required: dict[str, bool] = {}
        for parameter in self._parameters[1:]:
            if parameter.kind == parameter.VAR_KEYWORD:
                if self.in_catalogue:  # there it is always **limits
                    required |= dict.fromkeys(limit_names(), False)
            elif parameter.kind != parameter.VAR_POSITIONAL:
                required[parameter.name] = parameter.default is parameter.empty
        required.pop("priors", None)  # a distribution cannot be written in an option
        return required

    @property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())

    def takes(self, argument: str) -> bool:
        """Whether the function accepts this keyword."""
        has_kwargs = any(parameter.kind == parameter.VAR_KEYWORD for parameter in self._parameters)
        if has_kwargs and not self.in_catalogue:
            return True
        return argument in self.arguments

    def build(self, data: pd.DataFrame | pd.Series, arguments: Mapping[str, object]) -> pm.Model:
        """Call the function, and check that it returns a model."""
        import pymc as pm

        if self.path is None:
            return self.function(data, **arguments)
        with _running_user_code(self.path):
            model = self.function(_with_large_integers_as_floats(data), **arguments)
        if not isinstance(model, pm.Model):
            raise ModelError(f"{self.name} must return a pm.Model, not {type(model).__name__}.")
        return model


def _with_large_integers_as_floats(data: pd.DataFrame | pd.Series) -> pd.DataFrame | pd.Series:
    """PyMC narrows integers to 32 bits, and larger ones then wrap round without a word."""

    def is_large(column: pd.Series) -> bool:
        return column.dtype.kind in "iu" and _PYMC_INTEGERS <= column.abs().max() <= _EXACT_FLOATS

    if data.ndim == 1:
        return data.astype(float) if is_large(data) else data  # type: ignore[arg-type]
    widened = data.copy()
    for position in range(data.shape[1]):
        if is_large(data.iloc[:, position]):  # type: ignore[arg-type, index]
            widened.isetitem(position, data.iloc[:, position].astype(float))  # type: ignore
    return widened


def catalogue() -> dict[str, ModelFunction]:
    """Return the catalogue's functions by name."""
    return {
        function.__name__: ModelFunction(function.__name__, function)
        for function in ppmle.models.CATALOGUE
    }


def limit_names() -> list[str]:
    """Return the names of the catalogue's arguments for censoring and truncation."""
    return list(ppmle.models.Limits.__annotations__)


def has_own_option(argument: str) -> bool:
    """Whether an argument of a model's function has an option, and so does not need ``--set``."""
    return argument in ("formula", "trials", *limit_names())


def option_for(argument: str) -> str:
    """Return how an argument of a model's function is given on the command line."""
    if has_own_option(argument):
        return f"--{argument.replace('_', '-')}"
    return f"--set {argument}=VALUE"


def find_model_function(name: str) -> ModelFunction:
    """Return the function that a MODEL argument names."""
    path = source_path(name)
    if path is not None:
        return _from_file(name, path)
    if name.lower().endswith(".py"):
        raise InputError(f"Name the function too, as in {name}:model.")
    known = catalogue()
    key = name.lower().replace("-", "_")
    if key not in known:
        similar = difflib.get_close_matches(key, known, n=1)
        hint = f"Did you mean {similar[0]}? " if similar else ""
        raise InputError(
            f"There is no model {name!r}. {hint}`ppmle models` lists the catalogue; your own is "
            "file.py:function or file.stan."
        )
    return known[key]


def source_path(name: str) -> Path | None:
    """Return the file in a MODEL of the form ``file.py:function``, or None for another form."""
    path, _, _ = name.rpartition(":")
    return Path(path) if path.lower().endswith(".py") else None


def _from_file(name: str, path: Path) -> ModelFunction:
    _, _, function_name = name.rpartition(":")
    function = getattr(_run_as_module(path), function_name, None)
    if not isinstance(function, types.FunctionType | partial):
        raise InputError(f"{path} has no function {function_name!r}.")
    return ModelFunction(name, function, path)


def _run_as_module(path: Path) -> types.ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from error
    module = types.ModuleType("__ppmle_model__")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    sys.path.append(str(path.resolve().parent))  # so that it can import its neighbours
    with _running_user_code(path):
        exec(compile(source, str(path), "exec"), vars(module))
    del sys.modules[module.__name__]  # workers cannot import it, so it must be sent by value
    return module


@contextmanager
def _running_user_code(path: Path) -> Iterator[None]:
    """Report a failure in the user's file by its line; keep what it prints out of the result."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except PpmleError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else str(path)
        cause = "\n".join(str(error).splitlines()[:_MAX_ERROR_LINES])
        raise ModelError(f"{place}: {type(error).__name__}: {cause}") from error
