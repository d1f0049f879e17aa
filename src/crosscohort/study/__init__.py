"""The study file: reading it and its cohorts, and writing its results."""
