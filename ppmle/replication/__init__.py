"""Draws many data sets, refits each, and measures the fits.

Studies, bootstraps, goodness of fit, White's test and simulated cut-offs all go through
``runner.replicate``. They differ only in their ``Source`` and their ``Statistic``.
"""
