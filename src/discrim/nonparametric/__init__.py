"""Rules that keep the rows: nearest neighbours and kernel densities."""
