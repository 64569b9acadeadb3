"""An ordinary LangGraph agent. It knows nothing of Stategate but an address and a token."""

import asyncio
import os

from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient


async def main():
    server = {"url": os.environ["MCP_URL"], "headers": {"Authorization": os.environ["MCP_BEARER"]}}
    client = MultiServerMCPClient({"refund": {"transport": "streamable_http", **server}})
    agent = create_agent("openai:scripted", await client.get_tools())
    state = await agent.ainvoke({"messages": "Handle the ticket."})
    print(state["messages"][-1].text)


asyncio.run(main())
