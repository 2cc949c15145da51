"""Latent variables: their coordinates, the sparsity that they leave, and the joint density."""
