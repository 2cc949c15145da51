"""The five verdicts."""

from enum import StrEnum

import numpy as np


class Status(StrEnum):
    """What was found, from best to worst. Arrays hold a status as its ``code``."""

    ok = "ok"
    boundary = "boundary"
    unidentified = "unidentified"
    no_maximum = "no_maximum"
    failed = "failed"

    @property
    def code(self) -> int:
        """The status as a number, which is greater for a worse one."""
        return list(Status).index(self)

    @classmethod
    def from_code(cls, code: int) -> "Status":
        """Undo ``code``."""
        return list(cls)[int(code)]

    @property
    def meaning(self) -> str:
        """A few words for the printed fit."""
        return _MEANINGS[self]


_MEANINGS = {
    Status.ok: "a regular maximum",
    Status.boundary: "the maximum is on an edge",
    Status.unidentified: "the data do not determine every parameter",
    Status.no_maximum: "the likelihood keeps rising",
    Status.failed: "no maximum could be established",
}

OK = Status.ok.code
BOUNDARY = Status.boundary.code
UNIDENTIFIED = Status.unidentified.code
NO_MAXIMUM = Status.no_maximum.code
FAILED = Status.failed.code


def status_names(codes: np.ndarray) -> np.ndarray:
    """Return an array of codes as text, which equals the members of ``Status``."""
    return np.array(list(map(str, Status)))[codes]
