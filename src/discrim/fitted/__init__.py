"""What fitting makes: one immutable record for each kind of estimator, with no scikit-learn."""
