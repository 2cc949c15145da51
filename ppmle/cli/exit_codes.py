"""The exit codes, and the group of commands that turns ppmle's errors into them."""

import warnings
from enum import IntEnum

import click

from ppmle.cli.messages import say, say_once
from ppmle.errors import InferenceError, PpmleError, PpmleWarning


class ExitCode(IntEnum):
    """How a command ended. 1 is left to Python, for a fault in ppmle itself."""

    DONE = 0
    BAD_INPUT = 2
    BAD_FIT = 3
    DISAGREES = 4
    INTERRUPTED = 130


def has_estimates(status: str) -> bool:
    """Whether a fit with this status found a maximum. One on a boundary is an answer too."""
    return status in ("ok", "boundary")


def exit_code(status: str, agrees: bool) -> ExitCode:
    """Return the code for a fit, given its status and whether its cross-checks agree."""
    if not has_estimates(status):
        return ExitCode.BAD_FIT
    if not agrees:
        return ExitCode.DISAGREES
    return ExitCode.DONE


class ReportingGroup(click.Group):
    """A group whose commands report errors and warnings as plain lines, without tracebacks."""

    def invoke(self, ctx: click.Context) -> object:
        """Run the chosen command, and exit with the code for any error that it raises."""
        with warnings.catch_warnings():
            warnings.simplefilter("always", PpmleWarning)
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except InferenceError as error:
                say("Error", error)
                ctx.exit(ExitCode.BAD_FIT)
            except PpmleError as error:
                say("Error", error)
                ctx.exit(ExitCode.BAD_INPUT)
            except MemoryError:
                say("Error", "There is not enough memory for a problem of this size.")
                ctx.exit(ExitCode.BAD_INPUT)
            except KeyboardInterrupt:
                ctx.exit(ExitCode.INTERRUPTED)


def _show_warning(
    message: Warning | str, category: type[Warning], *_args: object, **_kwargs: object
) -> None:
    # Notices about libraries' future versions are for programmers.
    if not issubclass(category, FutureWarning | DeprecationWarning):
        say_once("Warning", [message])
