"""Notes that travel with a model's variables, and say what their graphs cannot.

An importer leaves them, so that ``fit`` needs no option. The user's options override them.

role
    A Potential's: "likelihood", "prior", or "doubtful" if the user must say.
nobs
    On a Potential: the number of observations in all of them, where their rows do not tell it.
latent
    Whether a variable is a random effect whose density is in Potentials.
reads_outcome
    Whether an observed variable's distribution is computed from observed values held as constants.
"""

from typing import Any

from pytensor.graph.basic import Variable


def mark(variable: Variable, **notes: Any) -> None:
    """Leave notes on a variable."""
    variable.tag.ppmle = notes


def marked(variable: Variable, note: str) -> Any:
    """Return one of a variable's notes, or None."""
    return getattr(variable.tag, "ppmle", {}).get(note)
