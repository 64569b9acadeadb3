"""An ordinary Pydantic AI agent. It knows nothing of Stategate but an address and a token."""

import os

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

server = MCPToolset(os.environ["MCP_URL"], headers={"Authorization": os.environ["MCP_BEARER"]})
agent = Agent("openai-chat:scripted", toolsets=[server])
print(agent.run_sync("Handle the ticket.").output)
