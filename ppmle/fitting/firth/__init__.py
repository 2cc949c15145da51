"""Firth's (1993) mean-bias-reducing estimator."""
