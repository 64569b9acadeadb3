"""Each agent as an MCP server. Only `server`, `catalog` and `stdio` need the SDK to be imported."""
