"""Fits of models with very many effects, by way of the concentrated likelihood."""
