"""What commands write: valid JSON, and files that never replace an input."""

import functools
import json
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from ppmle.cli.outcome import said
from ppmle.cli.pages import as_html, as_text
from ppmle.errors import InputError

_IMAGES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def output_option(flag: str, help: str) -> Callable:
    """Return an option that names a file to write."""
    return click.option(flag, type=click.Path(dir_okay=False, path_type=Path), help=help)


force_option = click.option("--force", is_flag=True, help="Replace output files that exist.")


@dataclass(frozen=True)
class Outputs:
    """Where a command's results go."""

    as_json: bool
    plot: Path | None
    html: Path | None
    save: Path | None
    force: bool

    def check(self, inputs: Iterable[Path]) -> None:
        """Refuse, before any work is done, what could not be written."""
        check_outputs([self.plot, self.html, self.save], inputs, self.force)
        if self.plot is not None and self.plot.suffix.lower() not in _IMAGES:
            raise InputError(f"The name after --plot must end in one of {', '.join(_IMAGES)}.")

    def emit(
        self,
        title: str,
        document: Mapping[str, Any],
        parts: Sequence[Any],
        result: Any,
        plot: Callable[[], Any],
    ) -> None:
        """Print ``document`` as JSON or ``parts`` as text, and then write the files."""
        if self.as_json:
            echo_json(document)
        else:
            click.echo(as_text(parts))
        if self.save is not None:
            write(self.save, result.save)
        figure = plot() if self.plot or self.html else None
        if self.plot is not None:
            write(self.plot, lambda path: figure.savefig(path, dpi=150))  # type: ignore[union-attr]
        if self.html is not None:
            page = as_html(title, said(), parts, figure).encode(errors="replace")
            write(self.html, lambda path: path.write_bytes(page))


def output_options(command: Callable) -> Callable:
    """Give a command the options for its results, which it receives as one ``outputs``."""

    @click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
    @output_option("--plot", "Write a plot: .png, .svg or .pdf.")
    @output_option("--html", "Write a report, with the plot.")
    @output_option("--save", "Write the result as netCDF, for ppmle.load.")
    @force_option
    @functools.wraps(command)
    def gathered(**options: Any) -> Any:
        chosen = [options.pop(name) for name in ("as_json", "plot", "html", "save", "force")]
        return command(outputs=Outputs(*chosen), **options)

    return gathered


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path], force: bool) -> None:
    """Refuse, before any work is done, outputs that cannot be written or would destroy a file."""
    paths = [path for path in outputs if path is not None]
    sources = [source for source in inputs if os.path.exists(source)]
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise InputError("Two outputs have the same file name.")
    for path in paths:
        if not os.path.isdir(path.parent):
            raise InputError(f"Cannot write {str(path)!r}: its folder does not exist.")
        if not os.path.exists(path):
            continue
        if any(path.samefile(source) for source in sources):
            raise InputError(f"{str(path)!r} is an input; choose another name for the output.")
        if not path.is_file():
            raise InputError(f"Cannot write {str(path)!r}: it is not an ordinary file.")
        if not force:
            raise InputError(f"{str(path)!r} exists. Give --force to replace it.")


def write(path: Path, writer: Callable[[Path], Any]) -> None:
    """Have ``writer`` make the file under another name, so that a failure leaves no half of it."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".ppmle-") as folder:
            draft = Path(folder, path.name)
            writer(draft)
            draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error


def echo_json(document: Mapping[str, Any]) -> None:
    """Print JSON, with null for NaN and "inf" or "-inf" for an infinity."""
    click.echo(json.dumps(_plain(document), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | float | None) else str(value)
