"""A transcript as one request to a model."""

from collections.abc import Collection, Iterable, Iterator

from stategate.gate.events import Passage
from stategate.gate.needs import Propose
from stategate.jsondata import canonical, digest
from stategate.models.messages import (
    Called,
    Message,
    Prompt,
    Returned,
    Said,
    ToolSpec,
)
from stategate.prompt.files import attached, bounded
from stategate.prompt.results import UNTRUSTED
from stategate.prompt.transcript import Item, Note, Transcript


def build_prompt(
    instructions: str,
    transcript: Transcript,
    state_prompt: str,
    need: Propose,
    *,
    max_tokens: int,
    seed: int | None,
) -> Prompt:
    tools = tuple(ToolSpec(each.name, each.description, each.parameters) for each in need.offered)
    parts = sections(instructions, transcript, state_prompt, [tool.name for tool in tools])
    messages = tuple(message for part in parts.values() for message in part)
    passing = len(parts["scratchpad"]) + len(parts["state"])
    return Prompt(messages, tools, need.must_call, max_tokens, seed, passing)


def sections(
    instructions: str, transcript: Transcript, state_prompt: str, offered: Collection[str]
) -> dict[str, list[Message]]:
    """What changes most often comes last, so that providers can cache the rest."""
    recalled = [each for each in transcript.recalled if not each.tool or each.tool in offered]
    passages = [passage_line(each) for each in recalled if each.kind == "knowledge"]
    memories = [passage_line(each) for each in recalled if each.kind != "knowledge"]
    facts = [f"{each.fact}: {each.text}" for each in transcript.pinned]
    words = transcript.words
    is_cut = words and transcript.summary_id and not any(words is i for i in transcript.items)
    # Not told what is missing, small models make the same read again and again.
    lacks = ", ".join(each for each in transcript.lacks if each in offered)
    now = "\n".join(filter(None, (state_prompt, lacks and f"Still to call: {lacks}.")))
    parts: dict[str, list[Message]] = {
        "instructions": [Said("system", instructions)],
        "memory": _listed("Remembered from before this run:", memories),
        "knowledge": _listed("Passages that may help, with their sources:", passages),
        "task": [*(Said("user", x) for x in transcript.opening), *attached(transcript.attachments)],
        "summary": _written("Earlier in this run:", transcript.summary, id=transcript.summary_id),
        "facts": _listed("Known so far:", facts),
        "history": list(
            messages_of([words, *transcript.items] if words and is_cut else transcript.items)
        ),
        "scratchpad": _written("Your scratchpad:", transcript.scratchpad),
        "state": [Said("user", now)] if now else [],
    }
    bounded(parts, transcript.withheld)
    return parts


def frame_of(instructions: str, state_prompt: str) -> str:
    """A digest of the part of a prompt that neither the journal nor the graph's version holds."""
    return digest([instructions, state_prompt])[:8]


def passage_line(passage: Passage) -> str:
    fields = passage.model_dump(include={"kind", "source", "on", "text"})
    return canonical(fields if passage.trusted else fields | UNTRUSTED)


def messages_of(items: Iterable[Item]) -> Iterator[Message]:
    for item in items:
        if isinstance(item, Note):
            yield Said(item.role, item.text, extra=item.extra)
            yield from attached(item.attachments)
        elif item.exchanges:
            # The words of a turn that was cut short may speak of the call that was cut.
            is_whole = len(item.exchanges) == len(item.proposed.calls)
            calls = tuple(each.call for each in item.exchanges)
            yield Called(item.proposed.text if is_whole else "", calls, item.proposed.extra)
            yield from (Returned(each.call.id, each.reply) for each in item.exchanges)
            results = (each.result for each in item.exchanges if each.result)
            yield from attached([file for result in results for file in result.attachments])


def _listed(heading: str, lines: list[str]) -> list[Message]:
    return [Said("user", "\n".join([heading, *lines]))] if lines else []


def _written(heading: str, text: str, **more: int) -> list[Message]:
    """Whatever the model or a summary wrote may repeat what an outsider did."""
    return _listed(heading, [canonical({**UNTRUSTED, **more, "text": text})] if text else [])
