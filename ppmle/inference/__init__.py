"""What follows from a maximum: covariances, intervals, tests, predictions and studies."""
