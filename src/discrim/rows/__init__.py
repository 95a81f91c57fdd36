"""The two operations on rows: reduce them to a scatter, and score them."""
