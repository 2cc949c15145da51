"""Exact expectations of the score, for Firth's adjustment and Skovgaard's approximation."""
