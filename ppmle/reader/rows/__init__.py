"""The distribution of each row of an observed variable, for predictions and expected information.

``distribution`` derives it from PyMC's log-density, with the help of ``breakpoints`` and
``scores``. ``moments`` integrates over it, and ``closed_forms`` spares that for common families.
"""
