"""Stepwise selection of variables, on the host in float64."""
