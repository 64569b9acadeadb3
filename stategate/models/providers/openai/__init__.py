"""OpenAI's APIs, and the servers that are compatible with them."""
