"""Reading a PyMC model: roles, supports, the likelihood and the neutral description."""
