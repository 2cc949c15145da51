"""What a user can say about a file, and how large it may be."""

from dataclasses import dataclass

MAX_BYTES = 500_000_000  # the whole file is read into memory
MAX_CELLS = 50_000_000  # each takes memory, however few bytes it has in the file
MAX_COLUMNS = 5_000  # each is converted separately, and pandas is slow to start on one


@dataclass(frozen=True)
class FileSettings:
    """How to read a file. Each field is the option of that name; None leaves it to the reader.

    Attributes
    ----------
    sheet
        The name of a worksheet.
    encoding, delimiter
        Of a text file.
    decimal
        The decimal mark: "." or ",".
    header_line
        The line that holds the columns' names, counted from 1; 0 if there is none.
    last_line
        The last line of data. Giving it turns off the checks for totals and footnotes.
    as_text
        Columns to read as labels, whatever they hold.
    """

    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    last_line: int | None = None
    as_text: tuple[str, ...] = ()
