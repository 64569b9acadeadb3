"""One module for each trade. Its `trade` holds the cases."""
