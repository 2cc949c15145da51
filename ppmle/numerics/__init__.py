"""Algorithms that know a model only as arrays and callables."""
