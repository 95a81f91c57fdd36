"""Normal theory as functions of a scatter: covariances, rules and canonical functions."""
