"""The report of several sites' summaries."""
