"""Tests of hypotheses, and comparisons of fits."""
