"""The agents of one worker, with the database, the models and the people that they share."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from functools import cached_property
from importlib.util import find_spec
from urllib.parse import quote

from stategate.agent.agent import Agent
from stategate.agent.approvers import Approvers
from stategate.agent.faults import metadata_of
from stategate.agent.sealing import public_key
from stategate.engine.protocol import Options
from stategate.engine.timing import Timing
from stategate.engine.views import Views
from stategate.errors import DefinitionError, SetupError, UnknownAgent
from stategate.gate.run import Run
from stategate.graph.faults import rules_of
from stategate.graph.rules import Rules
from stategate.graph.states import Approval, Chat
from stategate.models import Model
from stategate.models.settings import is_any_model_set
from stategate.storage import Database
from stategate.storage.keys import shared_secret


class Deployment:
    """Get one from `deploy`, which checks the agents. `model` stands for the default endpoint."""

    def __init__(
        self,
        agents: Iterable[Agent],
        database: Database,
        *,
        model: Model | None = None,
        endpoints: Mapping[str, Model] | None = None,
        approvers: Approvers | None = None,
        webhook: str | None = None,
        inbox: str | None = None,
        timing: Timing | None = None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self.database, self.webhook, self.clock = database, webhook, clock
        self.inbox = inbox or os.environ.get("STATEGATE_INBOX_URL")  # for links
        self.timing, self.started_at = timing or Timing.from_env(), clock()
        self.approvers = approvers or Approvers()
        self.views = Views()
        self.agents: dict[str, Agent] = {}
        self._endpoints: dict[str | None, Model] = {None: model} if model else {}
        self._endpoints.update(endpoints or {})
        # A worker with no word of a model is for runs whose callers propose.
        self.has_models = bool(self._endpoints) or is_any_model_set()
        for name, url in (("WEBHOOK", webhook), ("INBOX", self.inbox)):
            if url and not re.fullmatch(r"https?://[^\s<>|]+", url):
                raise SetupError(f"STATEGATE_{name}_URL has to begin with http:// or https://")
        for agent in agents:
            if self.agents.setdefault(agent.name, agent) is not agent:
                raise DefinitionError(f"two agents are named {agent.name!r}: rename one")
        for agent in self.agents.values():
            self._check_setting(agent, rules_of(agent.graph))
        database.move_in(*metadata_of(self.agents.values()))
        # What people send about sensitive values is sealed, if the extra for that is there.
        self.seal_secret = database.write(lambda connection: shared_secret(connection, "seal"))

    @cached_property
    def seal_key(self) -> str | None:
        return public_key(self.seal_secret) if find_spec("cryptography") else None

    def link_to(self, run: Run) -> str | None:
        return self.inbox and f"{self.inbox.rstrip('/')}/runs/{quote(run.id)}"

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
        if run.budget.cost is not None or agent.ceiling or options.ceiling or options.inherited:
            _require_price(agent, model)
        return model

    def choices(self, agent: Agent) -> list[Model | str | None]:
        """The models and endpoints that the agent uses unless a run chooses others."""
        nodes = rules_of(agent.graph).nodes.items()
        states = (name for name, node in nodes if node.offers or isinstance(node.state, Chat))
        return list(dict.fromkeys(agent.models.get(state) or agent.model for state in states))

    def models(self, agent: Agent) -> list[Model]:
        chosen = self.choices(agent)
        return [self.endpoint(x) for x in chosen if self.has_models or isinstance(x, Model)]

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


def _require_price(agent: Agent, model: Model) -> None:
    if not model.priced:
        raise SetupError(
            f"{agent.name} has a cost limit, and the price of the model {model.name!r} is unknown. "
            "Declare it per million tokens: STATEGATE_MODEL_PRICE=INPUT,OUTPUT, or 0 if it is free"
        )
