"""Integrates latent coordinates out of a joint density, leaving a ``Likelihood``."""
