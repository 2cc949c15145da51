"""A fit: its search, its cross-check and its result."""
