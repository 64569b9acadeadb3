"""A person's edit. The run goes back to that call, and all after it is decided anew."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from stategate.errors import InputError
from stategate.gate.decide import Decision, decide_code_step, decide_for_person
from stategate.gate.events import Allowed, Denied
from stategate.gate.origins import EDITED
from stategate.gate.run import Run
from stategate.graph.rules import Rules
from stategate.jsondata import Digits, Json

_MOST_CODE_STEPS = 64


def editable(rules: Rules, run: Run) -> list[int]:
    """The places on the way whose arguments a person may change."""
    places: list[int] = []
    for place, passed in enumerate(run.way):
        call, tool = passed.call, rules.tools.get(str(passed.call.tool))
        if tool and tool.kind == "read" and tool.result and tool.result.read_once:
            places = []  # it would have to be read again
        elif tool and tool.kind != "read" and tool.free and _is_proposed(rules, call):
            places.append(place)
    return places


def place_to_edit(rules: Rules, run: Run, names: Iterable[str], number: int | None) -> int:
    """`number` counts the calls that can be edited. By default, the last with these arguments."""
    places, wanted = editable(rules, run), set(names)
    if run.state not in rules.nodes or not places:
        raise InputError("this request has no arguments to edit; send it back with a note")
    if number is None:
        tools = {place: rules.tools[str(run.way[place].call.tool)] for place in places}
        return next((n for n in reversed(places) if wanted <= {*tools[n].free}), places[-1])
    if number > len(places):
        raise InputError(f"there is no call {number} to edit: this request has {len(places)}")
    return places[number - 1]


@dataclass(frozen=True)
class Edit:
    """What is left to decide. Give it the run as it is after the `Answered` event."""

    state: str
    calls: tuple[Allowed, ...]  # the model's, from the edited one on
    changes: Json  # to the first of them
    digits: Digits
    ends: tuple[str, ...]  # the Approval, and what it leads to
    is_last_decision: bool
    code_steps: int = 0

    @classmethod
    def of(cls, rules: Rules, run: Run, place: int, changes: Json, digits: Digits) -> "Edit":
        calls = tuple(each.call for each in run.way[place:] if _is_proposed(rules, each.call))
        approve = rules.nodes[run.state].edge("approve")
        ends = (run.state, approve.target) if approve else (run.state,)
        return cls(calls[0].state, calls, changes, digits, ends, place == len(run.way) - 1)

    @property
    def is_done(self) -> bool:
        return not self.calls and self.state in self.ends

    def decide(self, rules: Rules, run: Run) -> Decision:
        node = rules.nodes[self.state]
        if node.code and not self.changes and self.code_steps < _MOST_CODE_STEPS:
            return decide_code_step(rules, run, self.state, by="person")
        if not self.calls or self.calls[0].tool not in node.offers:
            return _astray(self.state, None, self.state)
        call, denials = self.calls[0], []
        free = rules.tools[str(call.tool)].free
        fields = {name: each for name, each in call.arguments.items() if name in free}
        edited = (*self.changes, *(name for name in fields if call.origins.get(name) == EDITED))
        # The new arguments may belong to another tool of the state, as a smaller refund does.
        for name in sorted(node.offers if self.changes else [call.tool], key=call.tool.__ne__):
            if rules.tools[str(name)].kind != call.tool_kind:
                continue
            decision = decide_for_person(
                rules,
                run,
                node.offers[str(name)],
                fields | self.changes,
                self.digits,
                edited=edited if self.is_last_decision or name == call.tool else (),
                fresh=self.is_last_decision,
            )
            if isinstance(decision, Allowed) and self.is_last_decision:
                target = rules.move(self.state, decision.event)
                decision = decision if target in self.ends else _astray(self.state, name, target)
            if not isinstance(decision, Denied):
                return decision
            denials.append(decision)
        return denials[0]

    def after(self, rules: Rules, allowed: Allowed) -> "Edit":
        is_code = bool(rules.nodes[self.state].code)
        calls = self.calls if is_code else self.calls[1:]
        edge = rules.nodes[self.state].edge(allowed.event)
        stays = edge and edge.together and calls and calls[0].event == allowed.event
        return replace(
            self,
            state=self.state if stays else rules.move(self.state, allowed.event),
            calls=calls,
            changes={},
            digits={},
            code_steps=self.code_steps + is_code,
        )


def _is_proposed(rules: Rules, call: Allowed) -> bool:
    return call.state in rules.nodes and call.tool in rules.nodes[call.state].offers


def _astray(state: str, tool: str | None, target: str) -> Denied:
    reason = f"these arguments lead to {target}"
    return Denied(by="person", state=state, tool=tool, cause="guard", rule="route", reason=reason)
