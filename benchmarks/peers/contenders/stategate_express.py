"""The same agents in express mode, started eagerly through the worker's own client."""

from contextlib import AbstractAsyncContextManager
from dataclasses import replace

from benchmarks.peers.contenders import Contender
from benchmarks.peers.contenders.stategate import AGENTS, serve


def start() -> AbstractAsyncContextManager[Contender]:
    return serve(replace(agent, people=agent.name == "approval", express=True) for agent in AGENTS)
