"""Builds the neutral description, ``ppmle.description``, from a PyMC model's graphs.

Distributions are recognised by name and never through PyMC's log-densities, which is what lets
another engine check the fit. ``description`` is the way in; ``distributions`` reads the random
variables, and ``tensors`` and ``indexing`` read the arithmetic between them.
"""
