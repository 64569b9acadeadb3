"""A run's status and offer, as each bearer is shown them."""

from stategate.agent.agent import Agent
from stategate.engine.reports import Status
from stategate.errors import RunFailed
from stategate.gateway.tokens import Bearer, Caller, OneRun
from stategate.graph.faults import rules_of
from stategate.jsondata import Json, digest
from stategate.runtime.client import RunHandle

# A run's token is in a model's hands. The rest holds rows and values that only guards were to see.
_FOR_A_MODEL: Json = {
    **dict.fromkeys(("agent", "run", "state", "path", "doing", "proposer", "offered"), True),
    **dict.fromkeys(("spent", "limits", "frozen", "turns", "commits", "listening"), True),
    "freeze": {"id", "budget"},
    "stalled": {"since"},
    "pending": {"request", "expires_at", "needs", "confirmation"},
    "denials": {"__all__": {"tool", "rule"}},
    "effects": {"__all__": {"effect", "tool", "status"}},
}


def status_for(who: Bearer, status: Status) -> Json:
    """`version` changes whenever the rest does."""
    only = _FOR_A_MODEL if isinstance(who, OneRun | Caller) else None
    shown = status.model_dump(mode="json", include=only)
    return shown | {"version": digest(shown)[:16]}


async def report_for(who: Bearer, run: RunHandle, status: Status) -> Json:
    """The status, with the result once there is one."""
    is_model, result = isinstance(who, OneRun | Caller), None
    if status.is_over:
        try:
            only = {"outcome", "state"} if is_model else None
            result = (await run.result()).model_dump(mode="json", include=only)
        except RunFailed as error:
            result = {"outcome": "failed"} | ({} if is_model else {"reason": str(error)})
    outcome = result and result["outcome"]
    return {"id": run.id, **status_for(who, status), "outcome": outcome, "result": result}


def offer_of(agent: Agent, status: Status) -> Json:
    """What our own model would be told for its turn."""
    rules = rules_of(agent.graph)
    node, offered = rules.nodes.get(status.state or ""), status.offered
    return {
        "instructions": agent.instructions,
        "prompt": node.state.prompt if node else "",
        "tools": [
            {"name": name, "description": tool.description, "parameters": tool.parameters}
            for name in offered
            if (tool := rules.tools.get(name))
        ],
    }
