"""The distribution of each row of an observed variable."""
