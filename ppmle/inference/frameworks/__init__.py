"""A model in other frameworks: comparing, exporting and checking ports."""
