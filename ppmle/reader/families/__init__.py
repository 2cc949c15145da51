"""The log-density and the tail probabilities of a PyMC distribution, to full accuracy.

A density is PyMC's own unless that is wrong, switches to an approximation or cancels. PyMC takes
most upper tails as 1 - F, so the tails of its families are all written here. ``wrappers`` builds
truncation, censoring and mixtures from them.
"""
