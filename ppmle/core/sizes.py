"""How many parameters the methods that hold a whole Hessian can take."""

from ppmle.errors import InferenceError, PpmleError

# One p × p array then takes 200 MB. A search holds a dozen, and decomposes one at every step.
MOST_DENSE = 5000

_WHAT_WORKS = (
    "With more, use se(), confint(), predict(), lr_test or wald_test, with the hessian, sandwich "
    "or cluster covariance."
)


def may_be_dense(size: int) -> bool:
    """Whether a square array of this size is within the limit."""
    return size <= MOST_DENSE


def require_dense(
    size: int, what: str, remedy: str = _WHAT_WORKS, error: type[PpmleError] = InferenceError
) -> None:
    """Raise if ``what`` needs a square array of this ``size``, and that is past the limit."""
    if not may_be_dense(size):
        raise error(
            f"{what} needs a dense {size:,} x {size:,} matrix, and the limit is {MOST_DENSE:,} "
            f"parameters. {remedy}"
        )
