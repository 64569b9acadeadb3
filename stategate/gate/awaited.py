"""What a run waits for, read from its status."""

from typing import Any, Literal, NamedTuple


class Awaited(NamedTuple):
    signal: Literal["reconcile", "resume", "approve"]
    subject: str  # the id of the effect, the freeze or the request
    summary: str  # it holds users' text


def awaited(status: dict[str, Any]) -> Awaited | None:
    """None unless it waits for a person's decision."""
    for effect in status["effects"]:
        if effect["status"] == "unknown":
            summary = f"the outcome of {effect['tool']} is unknown"
            return Awaited("reconcile", effect["effect"], summary)
    if freeze := status["freeze"]:
        return Awaited("resume", freeze["id"], freeze["reason"])
    pending = status["pending"]
    return (
        Awaited("approve", pending["request"], pending.get("sentence") or pending["summary"])
        if pending
        else None
    )
