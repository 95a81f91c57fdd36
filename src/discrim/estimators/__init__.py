"""The scikit-learn interface to the fitted records. It has no mathematics."""
