"""The neutral description of a model: what it says, in terms that belong to no framework.

``ppmle.reader.describing`` builds a description from a PyMC model, and ``ppmle.engines`` prints it
for scipy, NumPyro, Stan and R. Its expressions are separate from those of ``ppmle.algebra`` on
purpose: they keep the user's names and structure, so that they print readably, and the cross-check
that evaluates them shares no density code and no evaluator with the fit.

``records``
    Parameters, distributions and the terms of the objective.
``expressions``
    The expression trees that the records hold, and the functions that build them.
``operations``
    What each operation in a tree means.
``parsing``
    Trees from formulas written as text.
"""
