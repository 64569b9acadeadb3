"""The floor for the usual design: an activity per call, given the whole transcript, no checks."""

from contextlib import AbstractAsyncContextManager

from temporalio import activity, workflow

from benchmarks.peers.contenders import Contender, _loop
from benchmarks.peers.contenders._temporal import TIMEOUT, Approvable, serve

ask_model = activity.defn(_loop.ask_model)
call_tool = activity.defn(_loop.call_tool)


@workflow.defn
class BareLoop(Approvable):
    @workflow.run
    async def run(self, agent: str, run_id: str) -> str:
        return await _loop.converse(
            agent,
            ask=lambda messages: workflow.execute_activity(
                ask_model, args=[agent, messages], start_to_close_timeout=TIMEOUT
            ),
            call=lambda function: workflow.execute_activity(
                call_tool, args=[run_id, function], start_to_close_timeout=TIMEOUT
            ),
            approval=self.approval,
        )


def start() -> AbstractAsyncContextManager[Contender]:
    return serve(BareLoop, [ask_model, call_tool])
