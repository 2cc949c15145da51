"""Analyses and rewrites of whole expressions."""
