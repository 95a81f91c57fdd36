"""Transformations of one variable at a time: powers, ranks and scores for categories."""
