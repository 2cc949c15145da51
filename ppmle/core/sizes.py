"""How many parameters the methods that hold a whole Hessian can take."""

from ppmle.errors import InferenceError, PpmleError

# One p × p array then takes 200 MB. A search holds a dozen, and decomposes one at every step.
MOST_DENSE = 5000

_WHAT_WORKS = (
    "With more, use se(), confint(), predict(), lr_test or wald_test, with the hessian, sandwich "
    "or cluster covariance."
)


def require_dense(
    size: int, what: str, remedy: str = _WHAT_WORKS, error: type[PpmleError] = InferenceError
) -> None:
    """Raise if ``what`` needs a square array of this ``size``, and that is past the limit."""
    if size > MOST_DENSE:
        raise error(
            f"{what} needs a dense {size:,} x {size:,} matrix, and the limit is {MOST_DENSE:,} "
            f"parameters. {remedy}"
        )
