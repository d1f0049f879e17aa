"""Text, figures and HTML, from findings alone."""
