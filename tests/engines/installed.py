"""Skipping the tests of a framework that is not installed."""

from functools import cache

import pytest

from ppmle.engines.registry import ENGINES


@cache
def _missing(name):
    return ENGINES[name].missing()


def require(name):
    """Return an engine, or skip the test if it is not installed."""
    if _missing(name):
        pytest.skip(f"{name} is not installed: {_missing(name)}")
    return ENGINES[name]
