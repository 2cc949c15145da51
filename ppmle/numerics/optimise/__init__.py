"""Local maximisation of a batch of problems."""
