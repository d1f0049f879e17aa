"""Estimators: array solvers under thin scikit-learn classes."""
