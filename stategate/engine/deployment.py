"""The agents of one worker, with the database, the models and the people that they share."""

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from stategate.engine.agent import Agent
from stategate.engine.approvers import Approvers
from stategate.engine.checking import check_agent, metadata_of, with_subagents
from stategate.engine.protocol import Options
from stategate.engine.timing import Timing
from stategate.engine.views import Views
from stategate.errors import DefinitionError, SetupError, UnknownAgent
from stategate.gate.faults import rules_of
from stategate.gate.graph import Approval, Chat
from stategate.gate.rules import Rules
from stategate.gate.run import Run
from stategate.models import Model
from stategate.storage import Database

if TYPE_CHECKING:
    from stategate.memory import MemoryStore


class Deployment:
    """Checks its agents and its database. `model` stands for the default endpoint."""

    def __init__(
        self,
        agents: Iterable[Agent],
        database: Database,
        *,
        model: Model | None = None,
        endpoints: Mapping[str, Model] | None = None,
        approvers: Approvers | None = None,
        webhook: str | None = None,
        memory: "MemoryStore | None" = None,
        timing: Timing | None = None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self.database, self.webhook, self.clock = database, webhook, clock
        self.timing, self.started_at = timing or Timing.from_env(), clock()
        self.approvers = approvers or Approvers()
        self.views, self._memory = Views(), memory
        self.agents: dict[str, Agent] = {}
        self._endpoints: dict[str | None, Model] = {None: model} if model else {}
        self._endpoints.update(endpoints or {})
        if webhook and urlsplit(webhook).scheme not in ("http", "https"):
            raise SetupError("STATEGATE_WEBHOOK_URL has to begin with http:// or https://")
        for agent in with_subagents(agents):
            if self.agents.setdefault(agent.name, agent) is not agent:
                raise DefinitionError(f"two agents are named {agent.name!r}: rename one")
            check_agent(agent)
        for agent in self.agents.values():
            self._check_setting(agent, rules_of(agent.graph))
        database.move_in(*metadata_of(self.agents.values()))
        if memory is None and any(agent.memory for agent in self.agents.values()):
            self._memory = _configured_memory(database)  # a wrong setting stops the worker now

    @classmethod
    def from_env(cls, agents: Iterable[Agent], *, model: Model | None = None) -> Self:
        return cls(
            agents,
            Database.from_env(),
            model=model,
            approvers=Approvers.from_env(),
            webhook=os.environ.get("STATEGATE_WEBHOOK_URL") or None,
        )

    @property
    def memory(self) -> "MemoryStore":
        """Unless a store was given, this database with the configured embedding model."""
        if self._memory is None:
            self._memory = _configured_memory(self.database)
        return self._memory

    def agent(self, name: str) -> Agent:
        if name not in self.agents:
            raise UnknownAgent(
                f"there is no agent {name!r}; this worker has {', '.join(self.agents)}"
            )
        return self.agents[name]

    def endpoint(self, choice: Model | str | None) -> Model:
        if isinstance(choice, Model):
            return choice
        if choice not in self._endpoints:
            self._endpoints[choice] = Model.from_env(choice)
        return self._endpoints[choice]

    def model_for(self, agent: Agent, run: Run) -> Model:
        """The run's choice comes before the agent's, and in each the state's before the rest."""
        options = Options.model_validate(run.started.options)
        chosen = options.models.get(run.state) or options.model or agent.models.get(run.state)
        model = self.endpoint(chosen or agent.model)
        if run.limits.cost is not None or agent.ceiling or options.ceiling or options.inherited:
            _require_price(agent, model)
        return model

    def models(self, agent: Agent) -> list[Model]:
        """Those that the agent uses unless a run chooses others."""
        nodes = rules_of(agent.graph).nodes.items()
        states = (name for name, node in nodes if node.offers or isinstance(node.state, Chat))
        choices = (agent.models.get(state) or agent.model for state in states)
        return [self.endpoint(choice) for choice in dict.fromkeys(choices)]

    def _check_setting(self, agent: Agent, rules: Rules) -> None:
        for model in self.models(agent):
            if agent.budget.cost is not None or agent.ceiling:
                _require_price(agent, model)
        for name, node in rules.nodes.items():
            if isinstance(node.state, Approval) and node.state.roles and not self.approvers.people:
                raise SetupError(
                    f"{agent.name}'s {name} asks for roles, and nobody has any: "
                    "list the approvers in a file, and name it in STATEGATE_APPROVERS"
                )


def _configured_memory(database: Database) -> "MemoryStore":
    from stategate.memory import MemoryStore, embedder_from_env
    from stategate.memory.embedders import BestEffort

    embedder = embedder_from_env()
    return MemoryStore(database, embedder and BestEffort(embedder))


def _require_price(agent: Agent, model: Model) -> None:
    if not model.priced:
        raise SetupError(
            f"{agent.name} has a cost limit, and the price of the model {model.name!r} is unknown. "
            "Declare it per million tokens: STATEGATE_MODEL_PRICE=INPUT,OUTPUT, or 0 if it is free"
        )
