"""Keeping a long run's prompt small."""
