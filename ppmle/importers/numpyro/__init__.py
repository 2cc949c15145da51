"""NumPyro models as drafts.

One ``jax.make_jaxpr`` gives every site's arguments as a function of the latent values and the
data. That jaxpr is translated into PyTensor, and each site's distribution into PyMC's.
"""
