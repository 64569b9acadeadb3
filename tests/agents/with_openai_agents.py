"""An ordinary agent of OpenAI's SDK. It knows nothing of Stategate but an address and a token."""

import asyncio
import os

from agents import Agent, OpenAIChatCompletionsModel, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from openai import AsyncOpenAI


async def main():
    place = {"url": os.environ["MCP_URL"], "headers": {"Authorization": os.environ["MCP_BEARER"]}}
    async with MCPServerStreamableHttp(place) as server:
        model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI())
        agent = Agent(name="refunds", model=model, mcp_servers=[server])
        print((await Runner.run(agent, "Handle the ticket.")).final_output)


set_tracing_disabled(True)
asyncio.run(main())
