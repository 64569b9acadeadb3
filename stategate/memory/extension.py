"""Memory as an extension."""

from collections.abc import Iterator

from stategate.agent.agent import Agent, body_for
from stategate.context.compaction import compaction
from stategate.context.settings import context_of
from stategate.context.shaping import topic_of
from stategate.engine.deployment import Deployment
from stategate.engine.extension import Extension
from stategate.engine.step import Done, Step
from stategate.gate import events as e
from stategate.gate.needs import Propose
from stategate.graph.markers import Owner, fields_marked
from stategate.graph.rules import Rules
from stategate.graph.tools import Tool
from stategate.memory import bodies
from stategate.memory.lessons import remember
from stategate.memory.recall import Recall, passages_for, store_of
from stategate.memory.remember import memory_of
from stategate.memory.tools import SearchWeb, SummariseAndStore
from stategate.storage.threads import in_body_thread


def _recall(step: Step, call: Tool) -> Recall:
    store, owner = store_of(step.deployment), step.run.started.owner
    return Recall(store, owner, step.agent.name, call.untrusted)


class MemoryExtension(Extension):
    bodies = bodies.tools.bodies
    gives = {Recall: _recall}  # noqa: RUF012

    def faults(self, agent: Agent, rules: Rules) -> Iterator[str]:
        settings, tools, given = memory_of(agent), agent.tools, rules.input
        if settings and not fields_marked(given, Owner):
            yield f"memory belongs to a user: mark a field of {given.__name__} with Owner"
        for name in settings.inputs if settings else ():
            if name not in given.model_fields:
                yield f"it remembers {name!r}, which is not a field of {given.__name__}"
        for info in rules.infos:
            if issubclass(info.tool, SearchWeb) and not (settings and settings.web):
                yield f"{info.name} needs the agent to have memory=Remember(web=Tavily())"
            elif body_for(self.bodies, info.tool) and not settings:
                yield f"{info.name} needs the agent to have memory=Remember()"
            for kind in (tools.bodies, tools.lookups, tools.undos) if not settings else ():
                if (body := body_for(kind, info.tool)) and Recall in body.parameters.values():
                    yield f"{body.place}: a Recall needs the agent to have memory=Remember()"

    def on_deploy(self, deployment: Deployment) -> None:
        if any(map(memory_of, deployment.agents.values())):
            store_of(deployment)

    async def before_turn(self, step: Step, need: Propose) -> Propose:
        context, transcript = context_of(step.agent), step.view.transcript
        if context and transcript.has_news and (context.passages or step.agent.memory):
            passages = await in_body_thread(lambda: passages_for(step, context, topic_of(step)))
            if passages != transcript.recalled:
                step.add(e.Recalled(passages=passages))
        return need

    def after_call(self, step: Step, call: Tool) -> list[e.Event]:
        if not isinstance(call, SummariseAndStore):
            return []
        cut = compaction(step.rules, step.run, step.view.transcript, "asked", 0, 0)
        return [cut.model_copy(update={"summary": call.summary})] if cut else []

    async def after_step(self, step: Step, done: Done) -> None:
        if step.agent.memory:
            await in_body_thread(lambda: remember(step, done))
