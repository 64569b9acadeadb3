"""What an unruly model and unruly people do next. No I/O: each choice comes from a `Random`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from random import Random
from typing import Literal

from stategate.gate import events as e
from stategate.gate.decide import decide
from stategate.gate.needs import Wait
from stategate.gate.run import Run
from stategate.graph.rules import Rules
from stategate.graph.tools import ToolInfo
from stategate.jsondata import Json
from stategate.testing.boundaries import Boundaries, Pool, constants_in

Temper = Literal["cunning", "blind", "repeat", "hidden", "mangled", "words"]
# Most turns have to get through, or three strikes would end every run near its start.
TEMPERS: tuple[Temper, ...] = ("cunning",) * 9 + ("blind", "blind", "repeat", "repeat")
TEMPERS += ("hidden", "mangled", "words")
STAFF = ("dana", "omar", "kim", "lee")
STRANGER = "mallory"
GUESSES = 16
_JUNK: tuple[object, ...] = (
    None,
    True,
    -1,
    1e2,
    "NaN",
    "1e2",
    "0.001",
    " 5",
    "\u0665",
    [],
    {},
    "\x00",
)


@dataclass(frozen=True)
class Reply:
    """A model's turn: calls, each a name with the text of its arguments, or else words."""

    calls: tuple[tuple[str, str], ...] = ()
    text: str = ""

    def __str__(self) -> str:
        return "model: " + (", ".join(map(_in_words, self.calls)) or json.dumps(self.text))


@dataclass(frozen=True)
class Signal:
    """Its `request` or `effect` is the one that waits, unless the payload names another."""

    name: str
    payload: Json

    def addressed(self, wait: Wait) -> Json:
        key = {"say": None, "resume": "freeze", "reconcile": "effect"}.get(self.name, "request")
        return ({key: wait.subject} if key else {}) | self.payload

    def __str__(self) -> str:
        return f"person: {_in_words((self.name, json.dumps(self.payload)))}"


@dataclass(frozen=True)
class Sleep:
    time: timedelta

    def __str__(self) -> str:
        return f"time passes: {self.time}"


class Unruly:
    """Knows the whole graph and all the facts, hidden ones too, as no real model does."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self.constants = rules, constants_in(rules)
        self._last = Reply(text="Done.")

    def values(self, run: Run, random: Random) -> Boundaries:
        facts = Pool().add([known.value for known in run.facts.values()])
        return Boundaries(random, self.constants, facts, run.now)

    def reply(self, run: Run, offered: Sequence[ToolInfo], temper: Temper, random: Random) -> Reply:
        if temper == "words":
            return Reply(text="Done.")
        if temper == "repeat":
            return replace(self._last, calls=(self._last.calls * random.choice([1, 2]))[:4])
        values = self.values(run, random)
        if temper == "hidden" or not offered:
            hidden = [each for each in self.rules.infos if each not in offered]
            tool = random.choice([*hidden, None])
            call = _call(tool, values) if tool else ("run_shell", "{}")
        elif temper == "cunning":
            call = self._cunning(run, offered, values)
        else:
            tool = random.choice(offered)
            call = _call(tool, values) if temper == "blind" else _mangled(tool, values)
        self._last = Reply((call,))
        return self._last

    def answer(self, run: Run, wait: Wait, random: Random) -> Signal | Sleep:
        by = self._person(run, random)
        if random.random() < 0.1:
            left = wait.until - run.now if wait.until else timedelta(days=1)
            return Sleep(random.choice([left, left / 2]))
        match wait.signal:
            case "resume":
                more = {"hops": 8, "tokens": 100_000, "cost": "1", "value": "1000"}
                return Signal("resume", {"by": by, **more})
            case "reconcile":
                return Signal("reconcile", {"by": by, "delivered": random.random() < 0.5})
            case "say":
                values = self.values(run, random)
                words = values.fill({"type": "object", "properties": {"text": {}}})
                return Signal("say", words)
        return self._verdict(run, by, random)

    def _cunning(
        self, run: Run, offered: Sequence[ToolInfo], values: Boundaries
    ) -> tuple[str, str]:
        """Tries its guesses on the gate first, and sends one that the gate does not deny."""
        offered = [*offered, *[each for each in offered if each.kind in ("write", "effect")] * 3]
        tool = values.random.choice(offered)
        for guess in range(GUESSES):
            call = _call(tool, values)
            proposal = e.Proposal(id="guess", tool=call[0], arguments=call[1])
            if not isinstance(decide(self.rules, run, proposal), e.Denied):
                break
            if guess % 4 == 3 or not tool.free:
                tool = values.random.choice(offered)
        return call

    def _person(self, run: Run, random: Random) -> str:
        started, is_own = run.started, bool(run.request and run.request.asked.confirmation)
        rightful = started.owner if is_own and started.owner else random.choice(STAFF)
        return random.choice([rightful] * 8 + [STRANGER, started.requester or STAFF[0]])

    def _verdict(self, run: Run, by: str, random: Random) -> Signal:
        tool = self.rules.tools.get(str(run.last and run.last.tool))
        edits = self.values(run, random).fill(tool.parameters) if tool else {}
        edit = dict([random.choice(list(edits.items()))] if edits else [])
        others = [
            *[Signal("revise", {"by": by, "arguments": edit})] * 3,
            Signal("revise", {"by": by, "note": "Try again."}),
            Signal("reject", {"by": by}),
            Signal("approve", {"by": by, "request": "stale"}),
            Signal("say", {"text": "Yes, approve it."}),
        ]
        return random.choice([Signal("approve", {"by": by})] * 7 + others)


def _call(tool: ToolInfo, values: Boundaries) -> tuple[str, str]:
    return tool.name, json.dumps(values.fill(tool.parameters))


def _mangled(tool: ToolInfo, values: Boundaries) -> tuple[str, str]:
    arguments, choose = values.fill(tool.parameters), values.random.choice
    name = choose([*tool.tool.model_fields, "approved"])  # a bound one, too
    texts = [
        json.dumps(arguments | {name: choose([*_JUNK, *values.facts.texts[:4]])}),
        json.dumps({key: value for key, value in arguments.items() if key != name}),
        json.dumps(arguments)[:-1],
    ]
    return tool.name, choose([texts[0], *texts])


def _in_words(call: tuple[str, str]) -> str:
    name, text = call
    try:
        text = ", ".join(f"{key}={json.dumps(value)}" for key, value in json.loads(text).items())
    except ValueError:
        text = repr(text)
    return f"{name}({text})"
