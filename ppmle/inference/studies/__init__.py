"""Simulation studies and the bootstrap."""
