"""scikit-learn shells around the core. They hold labels and names, and no mathematics."""
