"""Saving what a recorded step teaches. Each item has a key, so a retry saves nothing twice."""

from collections.abc import Iterator
from typing import Any

from stategate.engine.step import Done, Step
from stategate.engine.telemetry import log
from stategate.errors import InputError, SetupError
from stategate.gate import events as e
from stategate.gate.origins import is_trusted
from stategate.gate.run import Run
from stategate.gate.wording import call_in_words
from stategate.graph.markers import UserWords, markers_of
from stategate.jsondata import Json, canonical
from stategate.masking import masked
from stategate.memory import Item, Kind, Memory, MemoryStore
from stategate.memory.recall import REJECTIONS, USER, Rejection, store_of
from stategate.memory.remember import memory_of
from stategate.models import ModelError
from stategate.prompt.results import chosen
from stategate.text import clip

LONGEST = 4000  # characters of one item


def remember(step: Step, done: Done) -> None:
    run, store = done.view.run, store_of(step.deployment)
    if (owner := run.started.owner) is None:
        return
    try:
        memories = list(_Lessons(step, done, owner))
    except InputError as error:  # the owner's id cannot own memory; recalling ends such a run
        log.error("nothing remembered", run=run.id, error=str(error))
        return
    try:
        _save(store, owner, done, memories)
    except (SetupError, ModelError) as error:
        # The step stands, perhaps with a commit. `stategate memory reembed` adds the vectors.
        log.error("remembered without embeddings", run=run.id, error=str(error))
        _save(MemoryStore(step.database), owner, done, memories)


def _save(store: MemoryStore, owner: str, done: Done, memories: list[Memory]) -> None:
    run = done.view.run
    if memories:
        store.add(*memories)
    if run.ended:
        store.compress(owner, f"run {run.id}", _gist)
        store.fade(owner, run.now)


def _gist(turns: list[Item]) -> str:
    each = max(40, LONGEST // len(turns))
    return clip("\n".join(clip(f"{turn.speaker}: {turn.text}", each) for turn in turns), LONGEST)


def _failure(run: Run, ended: e.Ended) -> str | None:
    # A run that committed one thing may still have ended by a rejection or by strikes.
    if ended.rule or ended.outcome not in ("committed", "completed"):
        return ended.rule or ended.outcome
    if run.requests and not (run.commits or ended.output):
        return "nothing was approved"
    return None


class _Lessons:
    def __init__(self, step: Step, done: Done, owner: str) -> None:
        self.step, self.done, self.owner, self.run = step, done, owner, done.view.run
        self.source = f"run {self.run.id}"

    def __iter__(self) -> Iterator[Memory]:
        first = self.done.view.head.seq - len(self.done.events) + 1
        for seq, event in enumerate(self.done.events, first):
            for number, fields in enumerate(self._of(event)):
                if (text := fields.pop("text")).strip():
                    # By place and content: after a reset, the same words are not saved again.
                    key = canonical([self.run.id, seq, number, text])
                    common = {"source": self.source, "at": self.run.now, "key": key}
                    yield self._memory(text, common | fields)

    def _memory(self, text: str, fields: dict[str, Any]) -> Memory:
        if attribute := fields.pop("attribute", None):
            return Memory.entity(self.owner, USER, attribute, text, **fields)
        return Memory(self.owner, fields.pop("kind"), text, **fields)

    def _of(self, event: e.Event) -> Iterator[dict[str, Any]]:
        match event:
            case e.Started():
                yield from (self._said("user", words) for words in event.words)
                yield from self._inputs(event)
            case e.Heard():
                yield self._said("user", event.text)
            case e.Replied():
                yield self._said("assistant", self.run.reply)
            case e.Allowed(by="model" | "code", tool=str()) | e.Denied(by="model", tool=str()):
                yield from self._logged(event)
            case e.Answered(verdict="reject"):
                yield self._rejected(event)
            case e.Answered(verdict="revise"):
                yield self._said(event.by, event.note)
            case e.Ended():
                yield from self._ended(event)

    def _said(self, speaker: str, text: str) -> dict[str, Any]:
        trusted = speaker != "assistant"
        said = {"kind": Kind.CONVERSATION, "speaker": speaker, "trusted": trusted}
        return said | {"text": self._safe(text)}

    def _inputs(self, started: e.Started) -> Iterator[dict[str, Any]]:
        known, markers = self.run.facts[started.fact], markers_of(self.step.rules.input)
        settings = memory_of(self.step.agent)
        for name in settings.inputs if settings else ():
            if (value := started.input.get(name)) is not None:
                text = value if isinstance(value, str) else canonical(value)
                # A list or an object may hold an outsider's text, so it is judged as text.
                judged = text if isinstance(value, list | dict) else value
                trusted = UserWords in markers[name] or is_trusted(known, judged, markers[name])
                yield {"attribute": name, "text": self._safe(text), "trusted": trusted}

    def _logged(self, call: e.Allowed | e.Denied) -> Iterator[dict[str, Any]]:
        if info := self.step.rules.tools.get(str(call.tool)):
            # Bound arguments may come from facts that the model is never shown.
            free = {k: v for k, v in (call.arguments or {}).items() if k in info.free}
            verdict = f"denied by {call.rule}" if isinstance(call, e.Denied) else "allowed"
            text = f"{call_in_words(call.tool, masked(free, self.run.secrets))} was {verdict}"
            source = f"{call.tool} in {self.source}"
            yield {"kind": Kind.TOOL_LOG, "text": text, "source": source, "importance": 0.1}

    def _rejected(self, answer: e.Answered) -> dict[str, Any]:
        before = self.step.before.run
        rejection = Rejection(
            output=None if before.staged else self._answer(before),
            summary=self._safe("; ".join(self._changes())),
            note=self._safe(answer.note),
            by=answer.by,
            at=self.run.now,
        )
        return {
            "kind": Kind.WORKFLOW,
            "text": rejection.model_dump_json(),
            "source": REJECTIONS.format(agent=self.step.agent.name),
            "key": f"{self.run.id}/{answer.request}",
            "trusted": True,
            "importance": 1,
        }

    def _changes(self) -> Iterator[str]:
        for staged in self.step.before.run.staged:
            info = self.step.rules.tools.get(str(staged.call.tool))
            free = info.free if info else ()
            arguments = {k: v for k, v in staged.call.arguments.items() if k in free}
            yield canonical(masked(arguments, self.run.secrets))

    def _ended(self, ended: e.Ended) -> Iterator[dict[str, Any]]:
        run = self.run
        failure = _failure(run, ended)
        verdict = f"It did not succeed: {failure}" if failure else f"It succeeded: {ended.outcome}"
        given = clip(canonical(masked(run.started.input, run.secrets)), 400)
        # States, not tools: a later run may not learn of a tool that it is not offered.
        text = f"{run.started.agent} ran on {given} through {', '.join(run.path)}. {verdict}."
        yield {"kind": Kind.WORKFLOW, "text": text, "key": f"{run.id}/workflow"}
        if not failure and ended.output and ended.output == run.output:
            answer = canonical(self._answer(run))
            yield self._said("assistant", answer) | {"key": f"{run.id}/answer"}

    def _answer(self, run: Run) -> Json | None:
        sources = (known.source for known in run.facts.values() if known.value == run.output)
        answer = next((each for each in sources if each and each.tool_kind == "answer"), None)
        return masked(chosen(answer), run.secrets) if answer else None

    def _safe(self, text: str) -> str:
        return clip(masked(text, self.run.secrets), LONGEST)
