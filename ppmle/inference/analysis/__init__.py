"""What a fit says of its parameters: covariances, intervals and tests."""
