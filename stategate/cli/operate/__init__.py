"""Commands for whoever runs the workers."""
