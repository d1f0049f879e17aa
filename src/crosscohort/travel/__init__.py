"""What is done with a finished model: predictions, a test at another site, pooling, and a calculator."""
