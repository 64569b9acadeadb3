"""What a message costs late in a long conversation, over what it costs early.

It takes the engine's steps as a worker does, without Temporal, whose work for a message is bounded
by continue-as-new. The two conversations take turns, so that a noisy second falls on both.
"""

import json
import time
from collections.abc import Sequence
from contextlib import closing
from itertools import cycle, islice
from statistics import fmean

from benchmarks.peers.flows import page_text
from benchmarks.scale.rig import Rig, Row
from stategate import Agent, Budget, Chat, Context, Database, Graph
from stategate.deploying import deploy
from stategate.engine.deployment import Deployment
from stategate.engine.protocol import Order, StepKind
from stategate.engine.take import drive
from stategate.errors import StategateError
from stategate.jsondata import Json
from stategate.testing.scripted import InProcessModel

_SAMPLE = 100  # messages, which is about two rounds of compaction


class Talk(Graph):
    TALKING = Chat(initial=True)


talk = Agent(
    name="talk", graph=Talk, instructions="Answer.", budget=Budget(tokens=10**9), context=Context()
)


class Conversation:
    def __init__(self, name: str) -> None:
        self._name, self._head, self._said = name, "", 0

    async def begin(self, worker: Deployment) -> None:
        await self._take(worker, "start", {"input": "{}", "workflow_id": self._name})

    async def say(self, worker: Deployment) -> float:
        """The CPU seconds from the words to the reply."""
        self._said += 1
        body, began = json.dumps({"text": page_text(self._said)[:200]}), time.process_time()
        if not (await self._take(worker, "answer", {"signal": "say", "body": body})):
            raise StategateError(f"no figures, as message {self._said} got no reply")
        return time.process_time() - began

    async def _take(self, worker: Deployment, kind: StepKind, payload: Json) -> bool:
        order: Order = {"do": kind, "agent": talk.name, "run": self._name, "payload": payload}
        steps = [made async for made in drive(worker, order | {"head": self._head})]
        self._head = steps[-1]["head"]
        return steps[-1]["next"]["do"] == "wait" and "refusal" not in steps[0]


async def measure(rig: Rig, runs: int = 2000) -> list[Row]:
    """Message number `runs` against the one at a tenth of that."""
    model, sample = InProcessModel(lambda _: page_text(0)[:300]), min(_SAMPLE, 1 + runs // 20)
    with closing(Database(rig.url)) as database:
        database.migrate()
        workers = [deploy([talk], database, model=model) for _ in range(2)]
        both = {max(1, runs // 10): Conversation("short"), runs: Conversation("long")}
        for count, each in both.items():
            await each.begin(workers[0])
            for _ in range(count - sample // 2):
                await each.say(workers[0])
        return [await _row(both, workers[:count], sample) for count in (1, 2)]


async def _row(both: dict[int, Conversation], workers: Sequence[Deployment], sample: int) -> Row:
    for worker in workers:  # a worker's first message of a conversation reads its whole journal
        for each in both.values():
            await each.say(worker)
    seconds: dict[int, list[float]] = {number: [] for number in both}
    for worker in islice(cycle(workers), sample):
        for number, each in both.items():
            seconds[number].append(await each.say(worker))
    means = {number: fmean(each) for number, each in seconds.items()}
    costs: Row = {f"Message {n:,}, CPU ms": round(1000 * each, 1) for n, each in means.items()}
    ratio = round(means[max(means)] / means[min(means)], 2)
    return {"Workers in turn": len(workers), **costs, "Ratio": ratio}
