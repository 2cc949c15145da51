"""The NumPyro engine: its distributions and constraints, and BFGS, in double precision."""
