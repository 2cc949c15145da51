"""The R engine: base R's densities, ``nlminb``, and ``bbmle::mle2`` where it is installed."""
