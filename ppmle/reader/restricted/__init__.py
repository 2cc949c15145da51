"""Reads a model for REML: finds its coefficients, and writes the integral over them."""
