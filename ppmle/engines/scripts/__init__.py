"""The optimisers that are copied, less their first lines, into each exported program."""
