"""What the regular mode asks of Temporal and the model, with no gate, journal or dry run."""

from contextlib import AbstractAsyncContextManager

from temporalio import activity, workflow

from benchmarks.peers.contenders import Contender, _floor, _loop, _tools
from benchmarks.peers.contenders._temporal import TIMEOUT, Approvable, serve

ask_model = activity.defn(_floor.ask_model)
call_tool = activity.defn(_loop.call_tool)


@activity.defn
async def nothing() -> None:
    """In the place of the start, and of staging a write."""


@workflow.defn(sandboxed=False)
class RegularFloor(Approvable):
    @workflow.run
    async def run(self, agent: str, run_id: str) -> str:
        async def call(function: dict[str, str]) -> str:
            given = [run_id, function]
            if function["name"] not in _tools.WRITES:
                return await workflow.execute_local_activity(
                    call_tool, args=given, start_to_close_timeout=TIMEOUT
                )
            await workflow.execute_local_activity(nothing, start_to_close_timeout=TIMEOUT)
            return await workflow.execute_activity(
                call_tool, args=given, start_to_close_timeout=TIMEOUT
            )

        await workflow.execute_local_activity(nothing, start_to_close_timeout=TIMEOUT)
        return await _loop.converse(
            agent,
            ask=lambda messages: workflow.execute_activity(
                ask_model, args=[agent, messages], start_to_close_timeout=TIMEOUT
            ),
            call=call,
            approval=self.approval,
        )


def start() -> AbstractAsyncContextManager[Contender]:
    return serve(RegularFloor, [ask_model, call_tool, nothing])
