"""What `demo` and `dev` both set up: a model, and a worker on a Temporal of their own."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Literal

import click
from sqlalchemy import inspect

from stategate.agent.agent import Agent
from stategate.agent.faults import endpoints_of, metadata_of
from stategate.cli.console import notify
from stategate.deploying import deploy
from stategate.engine.deployment import Deployment
from stategate.errors import SetupError
from stategate.local import LocalModel
from stategate.models import Model
from stategate.models.settings import variables
from stategate.storage import Database
from stategate.testing.scripted import Move, Script, ScriptedModel, Turn
from stategate.testing.tour import Sample, Scene, sample_of

_LOCAL_SECONDS = 600  # on a busy CPU, one reply can take minutes

model_option = click.option(
    "--model",
    "wanted",
    type=click.Choice(["scripted", "local"]),
    help="By default: the configured endpoint, else the local model, else the scripted one.",
)


@dataclass(frozen=True)
class Chosen:
    kind: Literal["configured", "local", "scripted"]
    model: Model

    def __str__(self) -> str:
        if self.kind == "scripted":
            return "scripted (a test tool that plays fixed lines, not a language model)"
        address = self.model.base_url or "its vendor's address"
        where = "on this machine's CPU" if self.kind == "local" else f"at {address}"
        return f"{self.model.name}, {where}"

    def can_play(self, scene: Scene) -> bool:
        return self.kind == "scripted" or not scene.scripted_only

    def briefed(self, agents: Iterable[Agent], samples: Mapping[Agent, Sample]) -> list[Agent]:
        """The agents, with their samples' hints if the model is the small local one."""
        hints = {a: s.hint for a, s in samples.items() if s.hint and self.kind == "local"}
        return [
            replace(a, instructions=f"{a.instructions}\n{hints[a]}") if a in hints else a
            for a in agents
        ]

    def deploy(
        self, agents: list[Agent], samples: Mapping[Agent, Sample], database: Database, **more: Any
    ) -> Deployment:
        """It also stands in for the named endpoints, but for those that are configured too."""
        briefed = self.briefed(agents, samples)
        endpoints = {
            name: self.model
            for name in endpoints_of(agents)
            if not (self.kind == "configured" and _is_set(name))
        }
        return deploy(briefed, database, model=self.model, endpoints=endpoints, **more)


def samples_of(agents: Iterable[Agent]) -> dict[Agent, Sample]:
    return {agent: sample for agent in agents if (sample := sample_of(agent.name))}


def needs_no_model(
    agents: list[Agent], wanted: str | None, samples: Mapping[Agent, Sample]
) -> bool:
    """Where all runs are opened by callers that bring their own, none is fetched unasked."""
    is_for_callers = bool(agents) and all(agent.callers_open_runs for agent in agents)
    return is_for_callers and not (wanted or samples or _is_set(None))


def start_model(running: ExitStack, wanted: str | None, samples: Mapping[Agent, Sample]) -> Chosen:
    """The scripted model plays the sample of the agent that asks, or else the first."""
    if wanted is None and _is_set(None):
        return Chosen("configured", Model.from_env())
    if wanted != "scripted":
        try:
            local = running.enter_context(LocalModel())
            patient = Model(local.name, local.base_url, api="schema", timeout=_LOCAL_SECONDS)
            return Chosen("local", patient)
        except SetupError as error:
            if wanted or not samples:
                raise
            notify(f"The local model cannot be used: {error}\nGoing on with the scripted model.")
    if not samples:
        raise SetupError("the scripted model has no script. Declare one in samples/AGENT.py")
    return Chosen("scripted", running.enter_context(ScriptedModel(_script(samples))).model())


def _is_set(endpoint: str | None) -> bool:
    """A key alone does not count: many shells have one that is meant for something else."""
    names = variables(endpoint)
    return any(os.environ.get(names[each], "").strip() for each in ("MODEL", "BASE_URL"))


def _script(samples: Mapping[Agent, Sample]) -> Script:
    def script(turn: Turn) -> Move:
        told = turn.messages[0].text
        own = (sample for agent, sample in samples.items() if agent.instructions in told)
        return next(own, next(iter(samples.values()))).script(turn)

    return script


def furnish(database: Database, agents: Iterable[Agent]) -> None:
    """Create the agents' tables for a trial, but not in a database that is somebody else's."""
    names = database.read(lambda connection: inspect(connection).get_table_names())
    is_empty = all(each.startswith("stategate_") for each in names)
    if is_empty or not os.environ.get("STATEGATE_DATABASE_URL"):
        database.migrate(*metadata_of(agents))
