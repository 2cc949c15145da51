"""Phrases that messages share."""

from collections.abc import Sequence

_MOST_NAMED = 8


def listed(names: Sequence[str]) -> str:
    """Join names as a sentence would, counting those past the first few."""
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
