"""From a model to its best maximum, with the verdict put into words and checked by scipy."""
