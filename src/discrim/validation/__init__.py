"""Leave-one-out, folds, and measures of a classification."""
