"""The bodies of memory's tools. What they save is untrusted, and saved once."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from stategate.agent.agent import Toolbox
from stategate.context.bodies import MOST, room_in
from stategate.context.tools import Saved
from stategate.engine.step import Step
from stategate.errors import InputError, Refusal, SetupError
from stategate.graph.tools import Tool
from stategate.jsondata import Json, canonical
from stategate.masking import masked
from stategate.memory import EVERYONE, Kind, Memory, MemoryStore
from stategate.memory import tools as t
from stategate.memory.recall import passage_of, store_of
from stategate.memory.remember import memory_of
from stategate.prompt.results import fitted
from stategate.text import clip

tools = Toolbox()
_TIMEOUT = timedelta(minutes=5)  # the first use may fetch the embedding model


@tools.body(timeout=_TIMEOUT)
def search_memory(call: t.SearchMemory, step: Step) -> t.Findings:
    with _store(step) as store:
        found = store.search(step.run.started.owner or EVERYONE, call.query, limit=4 * MOST)
    offers, passages = step.rules.nodes[step.run.state].offers, (passage_of(x, 2000) for x in found)
    return _findings(step, [(x.source, x.text) for x in passages if not x.tool or x.tool in offers])


@tools.body(timeout=_TIMEOUT)
def search_web(call: t.SearchWeb, step: Step) -> t.Findings:
    (safe, given), settings = _to_save(step, call), memory_of(step.agent)
    with _store(step) as store:
        results = settings.web.search(safe["query"], MOST) if settings and settings.web else []
        if owner := step.run.started.owner:
            store.add(*(each.as_memory(owner, given["key"] + each.url) for each in results))
    return _findings(step, [(each.url, f"{each.title}\n{each.content}") for each in results])


@tools.body(timeout=_TIMEOUT)
def write_entity(call: t.WriteEntity, step: Step) -> Saved:
    (safe, given), owner = _to_save(step, call), step.run.started.owner
    with _store(step) as store:
        return Saved(saved=bool(owner and store.add(Memory.entity(owner, **safe, **given))))


@tools.body(timeout=_TIMEOUT)
def summarise_and_store(call: t.SummariseAndStore, step: Step) -> Saved:
    (safe, given), owner = _to_save(step, call), step.run.started.owner
    with _store(step) as store:
        saved = owner and store.add(Memory(owner, Kind.SUMMARY, safe["summary"], **given))
    return Saved(saved=bool(saved))


@contextmanager
def _store(step: Step) -> Iterator[MemoryStore]:
    try:
        yield store_of(step.deployment)
    except (InputError, SetupError) as error:  # the run goes on without it
        raise Refusal(masked(str(error), step.run.secrets)) from None


def _to_save(step: Step, call: Tool) -> tuple[Json, dict[str, Any]]:
    """The call's arguments without the run's secrets, and where they come from."""
    run, safe = step.run, masked(call.model_dump(), step.run.secrets)
    key = canonical([run.id, step.before.head.seq, safe])
    return safe, {"source": f"run {run.id}", "at": run.now, "key": key}


def _findings(step: Step, found: list[tuple[str, str]]) -> t.Findings:
    found = found[: min(MOST, max(1, room_in(step) // 400))]
    each = room_in(step) // max(1, len(found)) - 30
    findings = []
    for source, text in found:
        source = fitted(clip(source, 200), each // 2)
        text = fitted(clip(text, each), each - len(canonical(source).encode()))
        findings.append(t.Finding(source=source, text=text))
    return t.Findings(findings=tuple(findings))
