"""Judges where a local maximisation ended."""
