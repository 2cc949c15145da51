"""Keeps other libraries' exceptions and warnings from the user of an importer."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from ppmle.errors import ModelError, PpmleError
from ppmle.reader.compat import no_compiler


@contextmanager
def translating(what: str) -> Iterator[None]:
    """Build graphs with no compiler, and report any failure as a ``ModelError``."""
    try:
        with no_compiler():
            warnings.simplefilter("ignore")
            yield
    except PpmleError:
        raise
    except Exception as error:
        cause = next(iter(str(error).splitlines()), "")
        raise ModelError(f"{what} cannot be imported: {type(error).__name__}: {cause}") from error
