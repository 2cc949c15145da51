"""Builds the neutral description from PyMC's random variables."""
