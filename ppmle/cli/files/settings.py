"""What a user can say about a file, and how large it may be."""

from dataclasses import dataclass

MAX_BYTES = 500_000_000
MAX_CELLS = 50_000_000
MAX_COLUMNS = 5_000


@dataclass(frozen=True)
class Settings:
    """Each field is the command-line option of that name; None leaves it to the reader."""

    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    last_line: int | None = None
    as_text: tuple[str, ...] = ()
