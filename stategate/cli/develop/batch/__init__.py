"""`stategate batch`."""
