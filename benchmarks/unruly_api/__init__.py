"""The unruly model as a caller of the HTTP API, with a real server, worker and Temporal."""
