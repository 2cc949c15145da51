"""Records that travel to a worker without what they have computed."""

from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True, eq=False)
class Recipe:
    """A dataclass that is pickled without its cached properties: a worker builds its own."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
