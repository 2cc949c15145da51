"""Profile likelihoods: intervals, curves and contours."""
