"""A study as text and as HTML."""
