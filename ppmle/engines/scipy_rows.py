"""Another path to ``engines.scipy.term_rows``."""

from ppmle.engines.scipy import term_rows

__all__ = ["term_rows"]
