"""Each agent as an MCP server. `http` and `seats` load without the SDK."""
