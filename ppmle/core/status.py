"""The five verdicts."""

from enum import StrEnum


class Status(StrEnum):
    """What was found, from best to worst. Arrays hold a status as its ``code``."""

    ok = "ok"
    boundary = "boundary"
    unidentified = "unidentified"
    no_maximum = "no_maximum"
    failed = "failed"

    @property
    def code(self) -> int:
        return list(Status).index(self)

    @classmethod
    def from_code(cls, code: int) -> "Status":
        return list(cls)[int(code)]

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]


_MEANINGS = {
    Status.ok: "a regular maximum",
    Status.boundary: "the maximum is on an edge",
    Status.unidentified: "the data do not determine every parameter",
    Status.no_maximum: "the likelihood keeps rising",
    Status.failed: "no maximum could be established",
}

OK, BOUNDARY, UNIDENTIFIED, NO_MAXIMUM, FAILED = (status.code for status in Status)
