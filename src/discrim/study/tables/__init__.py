"""The tables of a study, as data."""
