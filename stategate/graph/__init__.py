"""What a developer declares, and its compiled form. No I/O, no clock."""
