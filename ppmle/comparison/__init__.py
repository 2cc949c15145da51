"""A model in other frameworks: comparing their fits, and checking ports written by hand."""
