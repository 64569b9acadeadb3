"""A module for each kind of step."""
