"""A workflow type for each agent's name, one for any other name, and one for abandoned runs."""

import inspect
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar, cast

from temporalio import workflow
from temporalio.common import RawValue

from stategate.engine.protocol import Order, StepKind
from stategate.jsondata import Json
from stategate.runtime.workflow import AgentWorkflow

F = TypeVar("F")
RESCUE = "stategate.rescue"


def any_payloads(run: F) -> F:
    """Lets a workflow's `run(self, *payloads)` take any number of raw payloads.

    The SDK hands over raw payloads only for a fixed signature, and any other count of arguments
    would wedge a function that really had it.
    """
    declared = inspect.Parameter("payloads", inspect.Parameter.POSITIONAL_ONLY)
    run.__dict__["__signature__"] = inspect.Signature([declared])
    return run


@cache
def workflow_type(
    name: str, *, express: bool = False, people: bool = False, streams: bool = False
) -> type[AgentWorkflow]:
    @any_payloads
    async def run(self: AgentWorkflow, *payloads: RawValue) -> Json:
        return await self.host(payloads)

    run.__qualname__ = "Agent.run"
    members: dict[str, Any] = {"express": express, "people": people, "streams": streams}
    members["run"] = workflow.run(run)
    # The sandbox guards against user code, and this workflow runs none.
    return workflow.defn(name=name, sandboxed=False)(type("Agent", (AgentWorkflow,), members))


@workflow.defn(dynamic=True, sandboxed=False)
class AnyAgent(AgentWorkflow):
    """Without it, a misspelt type would retry for ever. Its first step names the real agents."""

    is_stand_in = True

    @workflow.run
    async def run(self, payloads: Sequence[RawValue]) -> Json:
        return await self.host(payloads)


@workflow.defn(name=RESCUE, sandboxed=False)
class Rescue(AgentWorkflow):
    """Delivers or undoes what a terminated run had committed. It waits for no person."""

    @workflow.run
    async def run(self, order: Json) -> Json:
        self._first, self._head = cast(Order, order), order["head"]
        self._next, self._age = {"do": "tick"}, 0
        return await self.host(())

    async def _begin(self, payloads: Sequence[RawValue]) -> None:
        await self._order("tick", {"do": "tick", "summary": "see what is left to do"})

    async def _continue_if_long(self) -> None:
        """One commit's effects are few."""

    def _address(self, kind: StepKind) -> Order:
        return self._first | {"do": kind}
