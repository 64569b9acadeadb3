"""Vendors' own APIs. pydantic-ai, which knows each model's habits, is imported on first use."""
