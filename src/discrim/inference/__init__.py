"""Distribution theory, on the host in float64."""
