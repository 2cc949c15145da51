"""Where a command's results go: standard output, and files that never replace an input."""

from __future__ import annotations

import functools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ppmle
from ppmle.cli import rendering
from ppmle.cli.messages import messages_so_far
from ppmle.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_IMAGE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")

json_option = click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
force_option = click.option("--force", is_flag=True, help="Replace output files that exist.")


def output_option(flag: str, help: str) -> Callable:
    """Return an option that names a file to write."""
    return click.option(flag, type=click.Path(dir_okay=False, path_type=Path), help=help)


@dataclass(frozen=True)
class Outputs:
    """The options ``--json``, ``--plot``, ``--html``, ``--save`` and ``--force``."""

    as_json: bool
    plot: Path | None
    html: Path | None
    save: Path | None
    force: bool

    def check(self, inputs: Iterable[Path]) -> None:
        """Refuse, before any work is done, what could not be written."""
        check_outputs([self.plot, self.html, self.save], inputs, self.force)
        if self.plot is not None and self.plot.suffix.lower() not in _IMAGE_SUFFIXES:
            suffixes = ", ".join(_IMAGE_SUFFIXES)
            raise InputError(f"The name after --plot must end in one of {suffixes}.")

    def emit(
        self,
        title: str,
        document: Mapping[str, object],
        sections: Sequence[rendering.Section],
        result: ppmle.Fit | ppmle.Study,
        draw: Callable[[], Figure],
    ) -> None:
        """Print the results, and then write the files that were asked for.

        Parameters
        ----------
        title
            The heading of the HTML page.
        document
            What ``--json`` prints.
        sections
            What is printed otherwise, and what the HTML page shows.
        result
            What ``--save`` writes.
        draw
            Makes the plot. It is called only if a file needs one.
        """
        if self.as_json:
            click.echo(rendering.as_json(document))
        else:
            click.echo(rendering.as_text(sections))
        if self.save is not None:
            write_atomically(self.save, result.save)
        if self.plot is None and self.html is None:
            return

        figure = draw()
        if self.plot is not None:
            write_atomically(self.plot, lambda path: figure.savefig(path, dpi=rendering.PLOT_DPI))
        if self.html is not None:
            page = rendering.as_html(title, messages_so_far(), sections, figure)
            content = page.encode(errors="replace")
            write_atomically(self.html, lambda path: path.write_bytes(content))


def output_options(command: Callable) -> Callable:
    """Give a command the options for its results, which it receives as one ``outputs``."""

    @json_option
    @output_option("--plot", "Write a plot: .png, .svg or .pdf.")
    @output_option("--html", "Write a report, with the plot.")
    @output_option("--save", "Write the result as netCDF, for ppmle.load.")
    @force_option
    @functools.wraps(command)
    def with_outputs(**options: Any) -> None:
        outputs = Outputs(**{field.name: options.pop(field.name) for field in fields(Outputs)})
        command(outputs=outputs, **options)

    return with_outputs


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path], force: bool) -> None:
    """Refuse, before any work is done, outputs that cannot be written or would destroy a file."""
    paths = [path for path in outputs if path is not None]
    existing_inputs = [path for path in inputs if os.path.exists(path)]
    distinct = {os.path.realpath(path) for path in paths}
    if len(distinct) < len(paths):
        raise InputError("Two outputs have the same file name.")
    for path in paths:
        if not os.path.isdir(path.parent):
            raise InputError(f"Cannot write {str(path)!r}: its folder does not exist.")
        if not os.path.exists(path):
            continue
        if any(path.samefile(source) for source in existing_inputs):
            raise InputError(f"{str(path)!r} is an input; choose another name for the output.")
        if not path.is_file():
            raise InputError(f"Cannot write {str(path)!r}: it is not an ordinary file.")
        if not force:
            raise InputError(f"{str(path)!r} exists. Give --force to replace it.")


def write_atomically(path: Path, writer: Callable[[Path], object]) -> None:
    """Have ``writer`` make the file under another name, so that a failure leaves no half of it."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".ppmle-") as folder:
            draft = Path(folder, path.name)
            writer(draft)
            if path.is_file():
                shutil.copymode(path, draft)
            draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error
