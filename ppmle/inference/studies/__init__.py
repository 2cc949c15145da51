"""Simulation studies: how an estimator behaves over repeated samples."""
