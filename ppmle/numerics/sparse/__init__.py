"""Likelihoods with very many *effects*: coordinates that each matter to only a few rows.

The effects are maximised out by a sparse Newton's method. What is left is the concentrated
likelihood of the few *common* coordinates, which the dense methods search, judge and profile.
"""
