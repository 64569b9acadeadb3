"""Deciding what leaves the context. Each answer is an event, which the transcript then folds."""

from collections.abc import Iterator, Sequence

from stategate.context.settings import Context
from stategate.context.tools import Builtin
from stategate.gate.events import Compacted, CompactionCause, Pruned
from stategate.gate.run import Run
from stategate.graph.rules import Rules
from stategate.models.messages import Prompt, prompt_tokens
from stategate.prompt.build import messages_of
from stategate.prompt.results import fitted
from stategate.prompt.transcript import Item, Note, Transcript, Turn
from stategate.text import clip

FRESH_NOTES: dict[CompactionCause, str] = {
    "state": "",
    "hops": "The context was reset after many steps. Go on from what is known.",
    "time": "The context was reset after a long time. Go on from what is known.",
    "circles": "The context was reset, as one call kept getting the same reply. Try another way.",
}


def prunings(rules: Rules, run: Run, transcript: Transcript) -> Iterator[Pruned]:
    results = {each.id: each for each in (*transcript.results(), *transcript.known.values())}
    latest = {results[each].call: each for each in sorted(results)}
    if superseded := tuple(each for each in results if latest[results[each].call] != each):
        yield Pruned(cause="superseded", results=superseded)
    lives = {name: fact.ttl for name, fact in rules.facts.items() if fact.ttl is not None}
    mortal = (results[each] for each in latest.values() if results[each].fact in lives)
    # The model gets to see a result once, however short its life.
    unseen = {each.id for each in Transcript(items=_newest(transcript)).results()}
    expired = (each.id for each in mortal if run.now - each.at > lives[each.fact])
    if stale := tuple(each for each in expired if each not in unseen or _waited(transcript)):
        yield Pruned(cause="stale", results=stale)


def fresh_start(
    context: Context, rules: Rules, run: Run, transcript: Transcript
) -> Compacted | None:
    if not (cause := _why_fresh(context, run, transcript)):
        return None
    visible = (name for name in transcript.known if _is_visible(rules, run, name))
    return Compacted(
        cause=cause,
        items=len(transcript.items),
        summary=FRESH_NOTES[cause],
        # A state that starts afresh must not be able to look back.
        original="" if cause == "state" else _original(transcript, transcript.items),
        facts=tuple(visible),
    )


def compaction(
    rules: Rules, run: Run, transcript: Transcript, cause: CompactionCause, window: int, keep: int
) -> Compacted | None:
    """An extractive summary of all but the last `keep` tokens. The newest turn always stays."""
    items = transcript.items
    cut = len(items) - len(_newest(transcript))
    room = keep - _tokens(items[cut:])
    while cut and (room := room - _tokens(items[cut - 1 : cut])) >= 0:
        cut -= 1
    if not cut:
        return None
    lines = [*transcript.summary.splitlines(), *_lines(rules, items[:cut], 160)]
    kept = [*_relied_on(rules), *(each.fact for each in transcript.pinned)]
    return Compacted(
        cause=cause,
        items=cut,
        summary=_last_lines(lines, summary_bytes(window)),
        original=_original(transcript, items[:cut]),
        facts=tuple(name for name in dict.fromkeys(kept) if _is_visible(rules, run, name)),
    )


def summary_bytes(window: int) -> int:
    """About a tenth of the window."""
    return window * 3 // 10


def _newest(transcript: Transcript) -> tuple[Item, ...]:
    """The model's last turn and all that came after it, which it has not seen."""
    items = transcript.items
    own = (n for n, item in enumerate(items) if isinstance(item, Turn) or item.role != "user")
    return items[max(own, default=0) :]


def _waited(transcript: Transcript) -> bool:
    return any(item is transcript.words for item in _newest(transcript))


def _why_fresh(context: Context, run: Run, transcript: Transcript) -> CompactionCause | None:
    if transcript.entered.intersection(context.fresh_in):
        return "state"
    if not (transcript.turns and transcript.items):
        return None
    if context.fresh_after_hops and transcript.turns >= context.fresh_after_hops:
        return "hops"
    if context.fresh_after and run.now - (transcript.since or run.now) >= context.fresh_after:
        return "time"
    if context.circles and transcript.repeats >= context.circles:
        return "circles"
    return None


def _is_visible(rules: Rules, run: Run, fact: str) -> bool:
    source = run.facts[fact].source if fact in run.facts else None
    info = rules.tools.get(str(source.tool)) if source else None
    return info is not None and not (info.tool.hidden or issubclass(info.tool, Builtin))


def _relied_on(rules: Rules) -> Iterator[str]:
    for edge in rules.edges:
        parameters = (each for guard in edge.guards for each in guard.parameters)
        yield from (each.type.__name__ for each in parameters if each.source == "fact")
    for info in rules.infos:
        yield from (bound.fact.__name__ for bound in info.bound.values())
        sources = (each for origin in info.origins.values() for each in origin.sources)
        yield from (each.__name__ for each in sources if isinstance(each, type))


def _tokens(items: Sequence[Item]) -> int:
    return prompt_tokens(Prompt(tuple(messages_of(items)), (), False, 0))


def _lines(rules: Rules, items: Sequence[Item], length: int) -> Iterator[str]:
    """A line for each note and call. A value that can go stale is not copied."""
    for item in items:
        for part in (item,) if isinstance(item, Note) else item.exchanges:
            if isinstance(part, Note):
                label, text = "assistant" if part.role == "assistant" else "told", part.text
            else:
                label, text = f"{part.call.name} {clip(part.call.arguments, 80)}", part.reply
            if part.result:
                fact = rules.facts.get(part.result.fact)
                label += f" (handle {part.result.id})"
                text = "" if fact and fact.ttl is not None else text
            yield " ".join(f"{label}: {clip(text, length)}".split())


def _original(transcript: Transcript, items: Sequence[Item]) -> str:
    earlier = f"summary {transcript.summary_id}: {transcript.summary}"
    lines = [earlier] if transcript.summary else []
    for item in items:
        if isinstance(item, Note):
            lines.append(f"{item.role}: {item.text}")
        else:
            lines += [f"{e.call.name} {e.call.arguments}: {e.reply}" for e in item.exchanges]
    return "\n".join(lines)


def _last_lines(lines: list[str], size: int) -> str:
    text = "\n".join(lines)
    tail = fitted(text[::-1], size)[::-1]
    return tail if tail == text or "\n" not in tail else tail.partition("\n")[2]
