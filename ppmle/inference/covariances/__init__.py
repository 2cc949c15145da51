"""The covariance estimators, which are chosen after fitting."""
