"""Draws data from a PyMC model, many data sets at a time and without compiling.

``simulator`` is the way in. ``random_ops`` translates the random variables, and ``resizing`` gives
a model another number of rows.
"""
