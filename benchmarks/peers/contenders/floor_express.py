"""What express mode asks of Temporal and the model, with no gate, journal or dry run."""

import asyncio
from contextlib import AbstractAsyncContextManager
from functools import partial

from temporalio import activity, workflow
from temporalio.common import RetryPolicy

from benchmarks.peers.contenders import Contender, _floor, _loop
from benchmarks.peers.contenders._temporal import TIMEOUT, serve

_ONCE = RetryPolicy(maximum_attempts=1)  # with no receipts, a repeated write would fail for ever


@activity.defn
async def sprint(agent: str, run_id: str) -> str:
    return await _loop.converse(
        agent,
        ask=partial(_floor.ask_model, agent),
        call=lambda function: asyncio.to_thread(_loop.call_tool, run_id, function),
        approval=asyncio.Future,  # it takes part in no flow that waits
    )


@workflow.defn(sandboxed=False)
class ExpressFloor:
    @workflow.run
    async def run(self, agent: str, run_id: str) -> str:
        return await workflow.execute_local_activity(
            sprint, args=[agent, run_id], start_to_close_timeout=TIMEOUT, retry_policy=_ONCE
        )


def start() -> AbstractAsyncContextManager[Contender]:
    return serve(ExpressFloor, [sprint], is_eager=True)
