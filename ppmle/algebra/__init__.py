"""Array expressions with exact derivatives, evaluated in batches by NumPy."""
