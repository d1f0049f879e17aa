"""The report for a binary or time-to-event outcome. A section is one trial, with all its models."""
