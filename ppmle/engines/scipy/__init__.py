"""The scipy engine: ``scipy.stats`` for densities, and SLSQP.

Every fit imports this for its cross-check, so it loads only what ``in_process`` needs.
"""

from ppmle.engines.scipy.in_process import objective, term_rows

__all__ = ["objective", "term_rows"]
