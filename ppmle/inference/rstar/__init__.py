"""Barndorff-Nielsen's modified signed likelihood root r*, by Skovgaard's approximation."""
