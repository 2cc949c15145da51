"""Judges where a search ended: ``judge`` gathers ``Evidence``, and ``rules`` decide from it."""
