"""Watching on PostgreSQL, with no DDL and at its default isolation."""
