"""The few types that every layer shares: the likelihood, the model, statuses and labels."""
