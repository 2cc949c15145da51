"""The objects that users get back: short methods, which hold the docstrings."""
