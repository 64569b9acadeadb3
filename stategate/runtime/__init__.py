"""Stategate on Temporal: the workflow, its activities, the worker and the client."""
