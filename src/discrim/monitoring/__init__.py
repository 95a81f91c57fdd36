"""Comparing new rows with the summary that a model keeps of its training data."""
