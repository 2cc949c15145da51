"""Phrases that messages share."""

from collections.abc import Sequence

_MOST_NAMED = 8  # more would not be read


def listed(names: Sequence[str]) -> str:
    """Join names as a sentence would, counting those past the first few."""
    if len(names) > _MOST_NAMED:
        shown = names[: _MOST_NAMED - 1]
        names = [*shown, f"{len(names) - len(shown)} more"]
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"
