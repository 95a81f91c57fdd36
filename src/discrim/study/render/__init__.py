"""A study as HTML."""
