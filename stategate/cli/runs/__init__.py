"""Commands that start, watch and answer runs."""
