"""Records whose fields are arrays with one row for each member of a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np


@dataclass
class Batched:
    """Lets a record be indexed, and assigned to, as if it were one array."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the members of all the parts, in order."""
        names = [field.name for field in fields(cls)]
        return cls(**{name: np.concatenate([getattr(x, name) for x in parts]) for name in names})

    def __getitem__(self, members: Any) -> Self:
        return replace(self, **{f.name: getattr(self, f.name)[members] for f in fields(self)})

    def __setitem__(self, members: Any, other: Self) -> None:
        for field in fields(self):
            getattr(self, field.name)[members] = getattr(other, field.name)
