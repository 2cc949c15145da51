"""The options that several commands share: the model, the file and the standard errors."""

import functools
import json
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from ppmle.cli.files.settings import FileSettings
from ppmle.cli.request import ModelRequest

DEFAULT_LEVEL = 0.95  # the library's own, at which a study prints its coverage

# Options that go to the model's function as the argument of the same name: metavar and help.
_MODEL_ARGUMENTS = {
    "formula": ("TEXT", 'For a regression, as in "y ~ age + group".'),
    "trials": ("N|COLUMN", "Number of trials behind each count."),
    "event": ("COLUMN", "1 where the value was seen, 0 where it is right-censored."),
    "censor_below": ("X|COLUMN", "A value at this limit stands for any at or below it."),
    "censor_above": ("X|COLUMN", "A value at this limit stands for any at or above it."),
    "interval_end": ("COLUMN", "Each value is known only to lie between itself and this."),
    "truncate_below": ("X|COLUMN", "Lower values could not have entered the data."),
    "truncate_above": ("X|COLUMN", "Higher values could not have entered the data."),
}
_TEXT_ARGUMENTS = ("formula", "event")  # never a number, even where they look like one


def assignment_option(flag: str, name: str, help: str) -> Callable:
    """Return a repeatable option NAME=VALUE, which the command receives as the dict ``name``."""
    return click.option(
        flag, name, multiple=True, metavar="NAME=VALUE", callback=_parse_assignments, help=help
    )


def _parse_assignments(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> dict[str, object]:
    values: dict[str, object] = {}
    for assignment in given:
        name, _, value = map(str.strip, assignment.rpartition("="))
        if not name or not value:
            raise click.BadParameter(f"{assignment!r} is not of the form NAME=VALUE.")
        if name in values:
            raise click.BadParameter(f"{name!r} is given twice.")
        values[name] = _parse_value(value)
    return values


def _parse_value(text: str) -> object:
    """Return a number, or JSON such as a list, or else the text itself."""
    for parse in (int, float, json.loads):
        try:
            return parse(text)
        except ValueError:
            continue
    return text


def _parse_delimiter(
    _context: click.Context, _option: click.Parameter, given: str | None
) -> str | None:
    if given is None:
        return None
    if given in ("tab", "\\t"):
        return "\t"
    if len(given) != 1 or given in '"\r\n':
        raise click.BadParameter("give one character, or 'tab'.")
    return given


seed_option = click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="For everything random."
)

_UNCERTAINTY_OPTIONS = [
    click.option(
        "--level",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        default=DEFAULT_LEVEL,
        metavar="P",
        help="Of the intervals.",
    ),
    click.option(
        "--cov",
        type=click.Choice(["hessian", "expected", "opg", "sandwich", "cluster"]),
        help="The kind of standard error; by default, hessian.",
    ),
    click.option("--cluster", metavar="COLUMN", help="Cluster-robust errors, by this column."),
]
_MODEL_OPTIONS = [
    click.option("-c", "--column", metavar="NAME", help="The column to fit, if there are several."),
    *(
        click.option(f"--{name.replace('_', '-')}", metavar=metavar, help=help)
        for name, (metavar, help) in _MODEL_ARGUMENTS.items()
    ),
    assignment_option("--set", "arguments", "Another argument of the model, as in order=2."),
    assignment_option("--fix", "fixed", "Hold a parameter at a value, as in nu=4 or beta[x]=0."),
    click.option("--weights", metavar="COLUMN", help="How many times each row counts."),
    click.option("--latent", metavar="NAMES", help="Variables to integrate out; '' for none."),
    click.option("--quadrature", type=int, metavar="N", help="Points to do so with; 1 is Laplace."),
    click.option(
        "--potentials",
        type=click.Choice(["likelihood", "prior"]),
        help="What the model's Potentials belong to.",
    ),
]
_FILE_OPTIONS = [
    click.option("--sheet", metavar="NAME", help="The worksheet, if several hold numbers."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--delimiter", metavar="CHAR", callback=_parse_delimiter, help="Between columns."),
    click.option("--encoding", metavar="NAME", help="Of a text file, as in cp1250."),
    click.option(
        "--header-line", type=click.IntRange(0), metavar="N", help="Where the names are; 0 if none."
    ),
    click.option("--last-line", type=click.IntRange(1), metavar="N", help="Where the data end."),
    click.option("--as-text", multiple=True, metavar="COLUMN", help="Read a column as labels."),
]


def uncertainty_options(command: Callable) -> Callable:
    """Give a command ``level``, ``cov`` and ``cluster``."""
    return _with_options(command, _UNCERTAINTY_OPTIONS)


def request_options(several: bool = False) -> Callable[[Callable], Callable]:
    """Give a command MODEL, FILE and their options, which it receives as one ``ModelRequest``.

    Put this below the command's own options, so that they come first in its help.

    Parameters
    ----------
    several
        Whether the command takes more than one MODEL.
    """
    positional = [
        click.argument("model", nargs=-1 if several else 1, required=True),
        click.argument("file"),
    ]

    def decorate(command: Callable) -> Callable:
        @functools.wraps(command)
        def with_request(model: Any, file: str, **options: Any) -> None:
            names = tuple(model) if several else (model,)
            request = _pop_request(names, file, options)
            command(request, **options)

        return _with_options(with_request, [*positional, *_MODEL_OPTIONS, *_FILE_OPTIONS])

    return decorate


def _with_options(command: Callable, options: list[Callable]) -> Callable:
    # Decorators apply from the bottom up, and the help should show them from the top down.
    for option in reversed(options):
        command = option(command)
    return command


def _pop_request(names: tuple[str, ...], file: str, options: dict[str, Any]) -> ModelRequest:
    """Take the model's and the file's options out of ``options``, leaving the command's own."""
    settings = {field.name: options.pop(field.name) for field in fields(FileSettings)}
    arguments = options.pop("arguments")
    for name in _MODEL_ARGUMENTS:
        text = options.pop(name)
        if text is not None:
            arguments[name] = text if name in _TEXT_ARGUMENTS else _parse_value(text)
    return ModelRequest(
        names,
        file,
        FileSettings(**settings),
        arguments,
        column=options.pop("column"),
        fixed=options.pop("fixed"),
        weights=options.pop("weights"),
        latent=options.pop("latent"),
        potentials=options.pop("potentials"),
        quadrature=options.pop("quadrature"),
    )
