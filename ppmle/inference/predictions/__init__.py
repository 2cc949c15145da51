"""What a fit says of data: predictions, quantiles, residuals and goodness of fit."""
