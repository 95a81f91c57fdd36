"""Hierarchical cluster analysis, of cases or of variables."""
