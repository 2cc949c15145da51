"""What a fit says of data: predictions, quantiles and goodness of fit."""
