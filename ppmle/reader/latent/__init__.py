"""Latent variables: their coordinates, the sparsity that they leave, and the joint density.

``hierarchy`` reads a model into the terms of a joint density. For that, ``standard``, ``series``
and ``areas`` give each continuous latent unbounded coordinates, ``smoothness`` refuses what cannot
be integrated, and ``summing`` sums the discrete latents out. ``density`` differentiates the result
for ``ppmle.numerics.integration``. ``joint_terms`` then makes the marginal likelihood, and
``conditional`` gives the latents' modes and spreads at an estimate.
"""
