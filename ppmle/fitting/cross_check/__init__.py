"""The same fit with scipy's densities, another algorithm and another start."""
