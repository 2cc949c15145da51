"""The public functions: each reads its arguments, calls the layers above, and wraps the result."""
