"""A long run with large results: does every prompt fit, and does the worker's memory stay flat?

One process holds the worker and a scripted model behind HTTP. Temporal and SQLite are real.
"""

import asyncio
import resource
import sys
import tempfile
import time
from typing import Any

import click

from stategate import Agent, Answer, Budget, Context, Fact, Graph, Read, State, Toolbox, connect
from stategate.cli.console import json_option, print_json, print_table, say
from stategate.deploying import deploy
from stategate.local import TemporalServer
from stategate.models.messages import Prompt, ToolSpec, prompt_tokens
from stategate.runtime.logs import configure_logging
from stategate.runtime.worker import agent_worker
from stategate.storage import Database
from stategate.testing.scripted import Move, ScriptedModel, Turn, call

SAMPLES = 5


class Log(Fact):
    text: str


class ReadLog(Read[Log]):
    """Read one day's log."""

    day: int
    size: int


class Stop(Answer):
    """Stop reading."""


class Reader(Graph):
    READING = State(initial=True)
    DONE = State(final=True)

    read = READING.allows(ReadLog)
    stop = READING.to(DONE, call=Stop)


tools = Toolbox()


@tools.body
def read_log(call: ReadLog) -> Log:
    line = f"On day {call.day} a request took {call.day % 997} ms. "
    return Log(text=(line * (call.size // len(line) + 1))[: call.size])


class Meter:
    """The model's script. It measures each request as it arrives."""

    def __init__(self, turns: int, size: int) -> None:
        self.turns, self.size = turns, size
        self.turn = self.largest = 0
        self.samples: list[dict[str, Any]] = []
        self._last = 0, time.process_time()

    def __call__(self, turn: Turn) -> Move:
        offered = tuple(ToolSpec(**_described(each["function"])) for each in turn.body["tools"])
        self.largest = max(self.largest, prompt_tokens(Prompt(turn.messages, offered, True, 0)))
        if self.turn and self.turn % max(1, self.turns // SAMPLES) == 0:
            self._sample()
        self.turn += 1
        is_over = self.turn > self.turns
        return call("stop") if is_over else call("read_log", day=self.turn, size=self.size)

    def _sample(self) -> None:
        (turn, cpu), self._last = self._last, (self.turn, time.process_time())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        self.samples.append(
            {
                "turn": self.turn,
                "largest_prompt_tokens": self.largest,
                "peak_memory_mb": round(peak / (2**20 if sys.platform == "darwin" else 2**10), 1),
                "cpu_ms_per_turn": round(1000 * (self._last[1] - cpu) / (self.turn - turn), 1),
            }
        )


def _described(function: dict[str, Any]) -> dict[str, Any]:
    return {name: function[name] for name in ("name", "description", "parameters")}


async def measure(address: str, url: str, turns: int, size: int, window: int) -> dict[str, Any]:
    agent = Agent(
        name="reader",
        graph=Reader,
        instructions="Read the logs.",
        tools=tools,
        budget=Budget(hops=turns + 1, tokens=10**10),
        context=Context(window=window),
    )
    meter, name = Meter(turns, size), f"long-run-{time.time_ns()}"
    with ScriptedModel(meter, keep=0) as server:
        client = await connect(address)
        deployment = deploy([agent], Database(url), model=server.model())
        async with agent_worker(client, deployment, name):
            handle = await client.start_workflow(agent.name, {}, id=name, task_queue=name)
            result = await handle.result()
            status = await handle.query("status")
            last = await handle.describe()
    return {
        "outcome": result["outcome"],
        "turns": status["turns"],
        "window": window,
        "largest_prompt_tokens": meter.largest,
        "compactions": status["context"]["compactions"],
        "continued_as_new": last.run_id != handle.first_execution_run_id,
        "samples": meter.samples,
    }


@click.command(help=__doc__)
@click.option("--turns", type=click.IntRange(min=1), default=500, show_default=True)
@click.option("--size", type=click.IntRange(min=100), default=100_000, help="Bytes of a result.")
@click.option("--window", type=click.IntRange(min=1000), default=16_000, show_default=True)
@json_option
def main(turns: int, size: int, window: int, as_json: bool) -> None:
    configure_logging()
    with TemporalServer() as temporal, tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/long_run.db"
        report = asyncio.run(measure(temporal.address, url, turns, size, window))
    if as_json:
        print_json(report)
    else:
        samples = report.pop("samples")
        print_table(list(samples[0]), [list(each.values()) for each in samples])
        say(", ".join(f"{name} {value}" for name, value in report.items()))
    sys.exit(report["outcome"] != "completed" or report["largest_prompt_tokens"] > window)


if __name__ == "__main__":
    main()
