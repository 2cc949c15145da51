"""Draws data from a PyMC model."""
