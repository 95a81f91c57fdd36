"""Descriptive statistics and tests, on the host in float64."""
