"""Cohorts, and the readers of the files that they come from."""
