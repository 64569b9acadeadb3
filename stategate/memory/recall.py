"""Reading memory: for a tool's body, and for the prompt."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from weakref import WeakKeyDictionary

from stategate.context.settings import Context
from stategate.engine.deployment import Deployment
from stategate.engine.step import Step
from stategate.errors import DefinitionError
from stategate.gate.events import Passage
from stategate.jsondata import Json, Record
from stategate.memory import EVERYONE, Item, Kind, MemoryStore
from stategate.memory.embedders import BestEffort, embedder_from_env
from stategate.memory.remember import Remember, memory_of
from stategate.models.messages import estimate_tokens
from stategate.prompt.build import passage_line
from stategate.prompt.results import fitted

USER = "user"  # the subject of facts about a run's owner
REJECTIONS = "rejected in {agent}"
ALWAYS_FACTS, ALWAYS_REJECTIONS = 20, 5


STORES: WeakKeyDictionary[Deployment, MemoryStore] = WeakKeyDictionary()


def store_of(deployment: Deployment) -> MemoryStore:
    """Unless it was given one: its database, with the configured embedding model."""
    if deployment not in STORES:
        embedder = embedder_from_env()
        STORES[deployment] = MemoryStore(deployment.database, embedder and BestEffort(embedder))
    return STORES[deployment]


class Rejection(Record):
    """What a person rejected: the Answer's arguments, or None where changes were staged."""

    output: Json | None
    summary: str
    note: str
    by: str
    at: datetime


class Recall:
    """The memory of the run's owner, and nobody else's.

    Only a tool that is marked `untrusted` gets untrusted items, so no body can launder one.
    """

    def __init__(self, store: MemoryStore, owner: str | None, agent: str, untrusted: bool) -> None:
        self._store, self._owner, self._agent, self._untrusted = store, owner, agent, untrusted

    def facts(self, subject: str = USER) -> dict[str, str]:
        """The current value of each attribute of a subject."""
        items = self._recent(Kind.ENTITY)
        facts = (item.fact for item in items if item.fact)
        return {f.attribute: f.value for f in facts if f.subject.casefold() == subject.casefold()}

    def search(self, query: str, *, kinds: Iterable[Kind] = Kind, limit: int = 10) -> list[Item]:
        found = self._store.explain(self._owner or EVERYONE, query, kinds=kinds, limit=limit)
        return self._allowed(each.item for each in found)[:limit]

    def rejections(self) -> list[Rejection]:
        """All that people rejected in the owner's runs of this agent, oldest first."""
        if not self._untrusted:
            raise DefinitionError(
                "a model wrote what was rejected: add untrusted = True to the tool that recalls it"
            )
        items = self._recent(Kind.WORKFLOW, REJECTIONS.format(agent=self._agent))
        return [Rejection.model_validate_json(item.text) for item in items if item.trusted]

    def _recent(self, kind: Kind, source: str | None = None) -> list[Item]:
        if self._owner is None:
            return []
        return self._allowed(
            self._store.recent(self._owner, kinds=[kind], source=source, limit=None)
        )

    def _allowed(self, items: Iterable[Item]) -> list[Item]:
        return [item for item in items if self._untrusted or is_trusted(item)]


def is_trusted(item: Item) -> bool:
    """That something was rejected is certain, but its text is the model's."""
    return item.trusted and not _is_rejection(item)


def passages_for(step: Step, context: Context, query: str) -> tuple[Passage, ...]:
    """What is worth showing, most needed first, in at most a quarter of the window."""
    store, owner = store_of(step.deployment), step.run.started.owner
    remember = memory_of(step.agent)
    items = list(_always(step, owner, remember)) if owner and remember else []
    limits = dict.fromkeys(remember.kinds, remember.limit) if remember else {}
    if context.passages:
        limits.pop(Kind.KNOWLEDGE, None)
        limits = {Kind.KNOWLEDGE: context.passages} | limits
    for kind, limit in limits.items():
        found = store.explain(owner or EVERYONE, query, kinds=[kind], limit=limit)
        # The run's own words are in its context already.
        items += [c.item for c in found if not c.item.source.endswith(step.run.id)][:limit]
    room, chosen = context.window // 4, {}
    for item in {item.id: item for item in items}.values():
        passage = passage_of(item, context.preview)
        if (size := estimate_tokens(passage_line(passage))) <= room:
            room, chosen[item.id] = room - size, passage
    if owner and chosen:
        store.mark_used(owner, chosen, step.run.now)
    return tuple(chosen.values())


def passage_of(item: Item, size: int) -> Passage:
    is_about_a_tool = item.kind in (Kind.TOOLBOX, Kind.TOOL_LOG)
    text = f"{item.speaker}: {item.text}" if item.speaker else item.text
    if _is_rejection(item) and item.trusted:
        rejection = Rejection.model_validate_json(item.text)
        what = rejection.model_dump_json(include={"output"} if rejection.output else {"summary"})
        text = f"{rejection.by} rejected this, with the note {rejection.note!r}: {what}"
    return Passage(
        kind=item.kind,
        source=fitted(item.source, 200),
        on=item.at.date().isoformat(),
        text=fitted(text, size),
        trusted=is_trusted(item),
        tool=item.source.split()[0] if is_about_a_tool else None,
    )


def _always(step: Step, owner: str, remember: Remember) -> Iterator[Item]:
    """What matters whatever is asked: the trusted facts, and the last rejections."""
    store = store_of(step.deployment)
    if Kind.ENTITY in remember.kinds:
        facts = store.recent(owner, kinds=[Kind.ENTITY], limit=1000)
        yield from [item for item in reversed(facts) if item.trusted][:ALWAYS_FACTS]
    if Kind.WORKFLOW in remember.kinds:
        source = REJECTIONS.format(agent=step.agent.name)
        rejected = store.recent(
            owner, kinds=[Kind.WORKFLOW], source=source, limit=ALWAYS_REJECTIONS
        )
        yield from reversed(rejected)


def _is_rejection(item: Item) -> bool:
    return item.kind == Kind.WORKFLOW and item.source.startswith(REJECTIONS.format(agent=""))
