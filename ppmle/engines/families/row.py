"""One row of the table of families."""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Family:
    """How each framework spells a distribution, and formulas for those that lack it.

    All text is in the notation of ``description.parsing``, with ``y`` for the value.

    Attributes
    ----------
    name
        That of PyTensor's random variable, or of another parameterisation of it.
    parameters
        In the order of PyTensor's random variable. ``p[]`` is a vector and ``cov[][]`` a matrix;
        ``n:int`` must be an integer in Stan.
    scipy, numpyro, stan, r, tmb
        The framework's own distribution, as a call. The keyword ``y`` replaces the value.
    logpdf, logcdf, logsf
        Formulas, which need hold only inside the support. One tail is enough.
    lower, upper
        The edges of the support.
    discrete, vector
        Whether a draw is made of integers, and whether it is a vector.
    formula_tails
        The engines whose own distribution has no tail probabilities, or inaccurate ones. NumPyro
        and TMB have none on the log scale, so they always take the formulas.
    """

    name: str
    parameters: str
    _: KW_ONLY
    scipy: str = ""
    numpyro: str = ""
    stan: str = ""
    r: str = ""
    tmb: str = ""
    logpdf: str = ""
    logcdf: str = ""
    logsf: str = ""
    lower: str = ""
    upper: str = ""
    discrete: bool = False
    vector: bool = False
    formula_tails: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        """The value's name, then the parameters'."""
        names = [word.removesuffix(":int").rstrip("[]") for word in self.parameters.split()]
        return ["y", *names]

    @property
    def ranks(self) -> list[int]:
        """How many last axes of each of ``names`` belong to one draw."""
        ranks = [word.count("[]") for word in self.parameters.split()]
        return [1 if self.vector else 0, *ranks]

    @property
    def integers(self) -> list[bool]:
        """Which of ``names`` are integers."""
        integers = [word.endswith(":int") for word in self.parameters.split()]
        return [self.discrete, *integers]
