"""The scikit-learn classes: validation, parameters and attributes."""
