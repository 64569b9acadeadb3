"""Commands for whoever writes an agent."""
