"""What a recorded conversation's prompts weigh, with every tool and with each state's tools."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import cache

from benchmarks.airline.agent import airline
from stategate.graph.faults import rules_of
from stategate.models.messages import estimate_tokens
from stategate.replay import Judgement, Transcript

CACHED_PRICE = 0.1  # of a fresh token's


def count_tokens(transcript: Transcript, judgements: Sequence[Judgement]) -> Counter[str]:
    """Tools head a prompt, so another list of them leaves nothing of the cached prefix."""
    states = {each.message: each.next_state for each in judgements}
    state, history = rules_of(airline.graph).initial, estimate_tokens(airline.instructions)
    cached: dict[tuple[str, int], int] = {}
    counts: Counter[str] = Counter()
    for index, message in enumerate(transcript.messages):
        has_turn = message.role == "assistant" and index > 0 and _schemas(state)
        for way, schemas in (("all", _schemas(None)), ("per_state", _schemas(state))):
            if has_turn:
                counts[f"schema_{way}"] += schemas
                counts[f"prompt_{way}"] += schemas + history
                counts[f"uncached_{way}"] += schemas + history - cached.get((way, schemas), 0)
                cached[way, schemas] = schemas + history
        texts = (message.text, *(call.tool + call.arguments for call in message.calls))
        history += sum(map(estimate_tokens, texts))
        state = states.get(index, state)
    return counts


def billed(counts: Counter[str], way: str) -> int:
    """In fresh tokens."""
    fresh = counts[f"uncached_{way}"]
    return round(fresh + CACHED_PRICE * (counts[f"prompt_{way}"] - fresh))


@cache
def _schemas(state: str | None) -> int:
    rules = rules_of(airline.graph)
    nodes = [rules.nodes[state]] if state else rules.nodes.values()
    tools = {rules.tools[name] for node in nodes for name in node.offers}
    return sum(estimate_tokens(json.dumps([t.name, t.description, t.parameters])) for t in tools)
