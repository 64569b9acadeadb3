"""What the recorded conversations' input would cost, gated and in a loop with no gate."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from benchmarks.airline.agent import airline
from benchmarks.airline.caching import CACHINGS, Cache, Request
from benchmarks.airline.data import Json, Recording
from stategate.graph.faults import rules_of
from stategate.replay import Judgement

# The second is the first with this agent's shorter schemas, which owe nothing to the gate.
WAYS = ("ungated", "ungated, our schemas", "gated")
_COMMITTED = "What was staged is now committed."


def simulate(data: Path, judged: Sequence[tuple[Recording, list[Judgement]]]) -> list[Json]:
    """A warm start finds the tools and the instructions in the cache, from other conversations."""
    listed = json.loads((data / "airline_tools.json").read_text(encoding="utf-8-sig"))
    theirs = tuple(_schema(**each["function"]) for each in listed)
    ours = _schemas(name for node in rules_of(airline.graph).nodes.values() for name in node.offers)
    rows = [(each, start, Counter[str]()) for each in CACHINGS for start in ("cold", "warm")]
    for run, judgements in judged:
        policy = (data / f"airline_policy_{run.bench}.md").read_text(encoding="utf-8-sig")
        turns = list(_turns(run, judgements))
        requests = (
            [Request((*theirs, policy), plain) for plain, _ in turns],
            [Request((*ours, policy), plain) for plain, _ in turns],
            [gated for _, gated in turns],
        )
        for way, made in zip(WAYS, requests, strict=True):
            heads = list({each.head: each for each in made}.values())
            for caching, start, costs in rows:
                kept = Cache(caching, heads if start == "warm" else ())
                costs[way] += round(sum(map(kept.charge, made)))
    return [
        {"caching": caching.name, "start": start} | {way: costs[way] for way in WAYS}
        for caching, start, costs in rows
        if caching.least or start == "cold"
    ]


def _turns(run: Recording, judged: list[Judgement]) -> Iterator[tuple[tuple[str, ...], Request]]:
    """For each turn of the model, the history as it was recorded, and the gated request."""
    rules = rules_of(airline.graph)
    state, states = rules.initial, {each.message: each.next_state for each in judged}
    commits = Counter(
        x.message for x in judged if run.writes.get((x.message, x.call), {}).get("executed")
    )
    plain: tuple[str, ...] = ()
    told: tuple[str, ...] = ()  # with the notes that only a gated model gets
    for index, message in enumerate(run.transcript.messages):
        if message.role != "tool":
            told += (_COMMITTED,) * commits.pop(max(commits.keys() & range(index), default=-1), 0)
        if message.role == "assistant" and index and (head := _head(state)):
            yield plain, Request(head, told)
        texts = (message.text, *(call.tool + call.arguments for call in message.calls))
        plain, told = plain + texts, told + texts
        state = states.get(index, state)


@cache
def _head(state: str) -> tuple[str, ...]:
    """Empty in a state that gives the model no turn. Nobody is charged for that one."""
    node = rules_of(airline.graph).nodes[state]
    if node.state.prompt:
        raise ValueError(f"the simulation has no place for the prompt of {state}")
    return (*_schemas(node.offers), airline.instructions) if node.offers else ()


def _schemas(names: Iterable[str]) -> tuple[str, ...]:
    tools = (rules_of(airline.graph).tools[name] for name in dict.fromkeys(names))
    return tuple(_schema(each.name, each.description, each.parameters) for each in tools)


def _schema(name: str, description: str, parameters: Json) -> str:
    return json.dumps([name, description, parameters])
