"""The options that say which model, file and likelihood a command works on."""

import functools
import json
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from ppmle.cli.files.settings import Settings
from ppmle.cli.problem import Task

# Options that go to the model's function as the argument of the same name.
_ARGUMENTS = {
    "formula": ("TEXT", 'For a regression, as in "y ~ age + group".'),
    "trials": ("N|COLUMN", "Number of trials behind each count."),
    "event": ("COLUMN", "1 where the value was seen, 0 where it is right-censored."),
    "censor_below": ("X|COLUMN", "A value at this limit stands for any at or below it."),
    "censor_above": ("X|COLUMN", "A value at this limit stands for any at or above it."),
    "truncate_below": ("X|COLUMN", "Lower values could not have entered the data."),
    "truncate_above": ("X|COLUMN", "Higher values could not have entered the data."),
}


def assignments(flag: str, name: str, help: str) -> Callable:
    """Return a repeatable option NAME=VALUE, whose values are numbers, lists or else text."""
    return click.option(flag, name, multiple=True, metavar="NAME=VALUE", callback=_pairs, help=help)


def _pairs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    pairs: dict[str, Any] = {}
    for pair in given:
        name, _equals, value = (part.strip() for part in pair.rpartition("="))
        if not name or not value:
            raise click.BadParameter(f"{pair!r} is not of the form NAME=VALUE.")
        if name in pairs:
            raise click.BadParameter(f"{name!r} is given twice.")
        pairs[name] = _literal(value)
    return pairs


def _literal(text: str) -> Any:
    for read in (int, float, json.loads):
        try:
            return read(text)
        except ValueError:
            continue
    return text


seed_option = click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="For everything random."
)


def uncertainty_options(command: Callable) -> Callable:
    """Add ``level``, ``cov`` and ``cluster``."""
    kinds = click.Choice(["hessian", "expected", "opg", "sandwich", "cluster"])
    share = click.FloatRange(0, 1, min_open=True, max_open=True)
    for add in (
        click.option("--cluster", metavar="COLUMN", help="Cluster-robust errors, by this column."),
        click.option("--cov", type=kinds, help="The kind of standard error; by default, hessian."),
        click.option("--level", type=share, default=0.95, metavar="P", help="Of the intervals."),
    ):
        add(command)
    return command


def _delimiter(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    given = "\t" if given in ("tab", "\\t") else given
    if given is not None and (len(given) != 1 or given in '"\r\n'):
        raise click.BadParameter("give one character, or 'tab'.")
    return given


_MODEL_OPTIONS = [
    click.option("-c", "--column", metavar="NAME", help="The column to fit, if there are several."),
    *(
        click.option(f"--{name.replace('_', '-')}", metavar=metavar, help=help)
        for name, (metavar, help) in _ARGUMENTS.items()
    ),
    assignments("--set", "arguments", "Another argument of the model, as in order=2."),
    assignments("--fix", "fixed", "Hold a parameter at a value, as in nu=4 or beta=[0,1]."),
    click.option("--weights", metavar="COLUMN", help="How many times each row counts."),
    click.option("--latent", metavar="NAMES", help="Variables to integrate out; '' for none."),
    click.option(
        "--potentials",
        type=click.Choice(["likelihood", "prior"]),
        help="What the model's Potentials belong to.",
    ),
]
_FILE_OPTIONS = [
    click.option("--sheet", metavar="NAME", help="The worksheet, if several hold numbers."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--delimiter", metavar="CHAR", callback=_delimiter, help="Between columns."),
    click.option("--encoding", metavar="NAME", help="Of a text file, as in cp1250."),
    click.option(
        "--header-line", type=click.IntRange(0), metavar="N", help="Where the names are; 0 if none."
    ),
    click.option("--last-line", type=click.IntRange(1), metavar="N", help="Where the data end."),
    click.option("--as-text", multiple=True, metavar="COLUMN", help="Read a column as labels."),
]


def problem_options(several: bool = False) -> Callable[[Callable], Callable]:
    """Give a command MODEL, FILE and their options, which it receives as one ``problem``.

    Put this below the command's own options, so that they come first in its help.
    """

    def decorate(command: Callable) -> Callable:
        @functools.wraps(command)
        def gathered(model: Any, file: str, **options: Any) -> Any:
            settings = Settings(**{f.name: options.pop(f.name) for f in fields(Settings)})
            arguments = options.pop("arguments")
            for name in _ARGUMENTS:
                if (value := options.pop(name)) is not None:
                    arguments[name] = value if name in ("formula", "event") else _literal(value)
            names = ("column", "fixed", "weights", "latent", "potentials")
            chosen = {name: options.pop(name) for name in names}
            models = tuple(model) if several else (model,)
            return command(Task(models, file, settings, arguments, **chosen), **options)

        model = click.argument("model", nargs=-1 if several else 1, required=True)
        for add in reversed([model, click.argument("file"), *_MODEL_OPTIONS, *_FILE_OPTIONS]):
            add(gathered)
        return gathered

    return decorate
