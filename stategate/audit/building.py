"""From a run's events to its graph."""

import json
from collections.abc import Iterable
from datetime import datetime

from stategate.audit.graph import Cause, Edge, Graph, Kind, Node, Verdict
from stategate.gate import events as e
from stategate.gate.effects import undo_key
from stategate.gate.origins import MODEL
from stategate.gate.wording import call_in_words, change_in_words, check_in_words
from stategate.jsondata import Json
from stategate.text import clip

_CHANGES_SHOWN = 6
_PROPOSERS = {"model": "{} proposed", "code": "Code called", "person": "A person's edit is"}
_ANSWERS = {"approve": "Approved", "reject": "Rejected", "revise": "Sent back", "edit": "Edited"}


class Builder:
    def __init__(self, events: Iterable[tuple[e.Event, datetime]]) -> None:
        self.versions: list[str] = []  # of the agent's graph
        self.ended: e.Ended | None = None
        self.ending: Node | None = None  # on the main line
        self.line: list[Node] = []  # the main line: each of these follows from the one before
        self._nodes: dict[str, Node] = {}
        self._edges: dict[Edge, None] = {}
        self._facts: dict[str, str] = {}  # the latest from each tool
        self._running: tuple[str, e.Allowed] | None = None
        self._staged: list[tuple[str, ...]] = []  # the entities of each staged call
        self._replaceable = 0  # how many of those came before a person's edit
        self._committed_to: list[tuple[str, ...]] = []
        self._doubt, self._proposer = "", MODEL
        self.closed: e.Closed | None = None
        self._effects: dict[str, str] = {}  # in words, by their keys
        self._tools: dict[str, str] = {}  # by their effects' keys
        self._again: list[e.Event] | None = None  # while the way to a commit is checked again
        for event, self._at in events:
            if isinstance(event, e.Rechecking):
                self._again = []
            elif self._again is not None and isinstance(event, e.Looked | e.Allowed | e.Performed):
                self._again.append(event)
            else:
                self._take_checks(event)
        self.graph = Graph(tuple(self._nodes.values()), tuple(self._edges))

    def _take_checks(self, event: e.Event) -> None:
        """Checks that passed again are grounds of the commit, and no nodes of the main line."""
        again, self._again = self._again or [], None
        rules: list[str] = []
        for each in again if isinstance(event, e.Denied | e.Committed) else ():
            if isinstance(each, e.Looked) and each.result is not None:
                self._fact(each.tool, each.result, ())
            elif isinstance(each, e.Allowed):
                rules += map(self._rule, each.checks)
        self._take(event)
        if isinstance(event, e.Committed):
            self._link(self.line[-1].id, "derived_from", *rules)

    def _take(self, event: e.Event) -> None:
        match event:
            case e.Started():
                self.versions.append(event.graph)
                self._proposer = "the caller" if event.proposer else MODEL
                self._fact("input", event.input, event.entities)
            case e.Upgraded():
                self.versions.append(event.graph)
                self._staged = []
            case e.Looked(result=None):
                self._main("error", f"{event.tool} refused the gate's look", event.refusal)
            case e.Looked():
                self._fact(event.tool, event.result, event.entities)
            case e.Allowed():
                self._allowed(event)
            case e.Denied():
                self._denied(event)
            case e.Performed():
                self._performed(event)
            case e.Drifted():
                self._main("error", "Nothing was written, as the rows had changed", event.reason)
                self._staged = self._staged if event.restaged else []
            case e.Committed():
                self._committed(event)
            case e.Delivered():
                self._delivered(event)
            case e.Unwound():
                label = (
                    f"Commit {event.commit} was {'undone' if event.whole else 'left incomplete'}"
                )
                self._main("error", label, event.reason)
            case e.Abandoned():
                self._main("error", "The run was cut short", event.reason)
            case e.Ended():
                self._ended(event)
            case e.Closed():
                self.closed = event
            case _:
                self._take_from_people(event)

    def _take_from_people(self, event: e.Event) -> None:
        match event:
            case e.Doubted():
                self._doubt = self._node("rule", event.rule, event.reason, "refused")
            case e.Requested():
                asked = "The user was asked to confirm" if event.confirmation else "Sent to review"
                reasons = "; ".join(map(_rule_last, event.reasons))
                node = self._main("decision", f"{asked} because {reasons}", "", "waiting")
                self._link(node, "derived_from", self._doubt)
                self._doubt = ""
            case e.Answered():
                self._answered(event)
            case e.Settled(event="expire"):
                self._drop_staged(self._main("decision", "Expired", event.reason, "refused"))
            case e.Settled(event="reject" | "revise"):
                self._drop_staged(self.line[-1].id if self.line else "")
            case e.Frozen():
                self._main("decision", f"Frozen by {event.budget}", event.reason, "waiting")
            case e.Resumed():
                node = self._main("decision", f"Resumed by {_signed(event)}", event.note, "allowed")
                self._link(node, "approved_by", self._named("person", event.by))
            case e.Acted():
                did = "Stopped by" if event.did == "stop" else "Sensitive values were shown to"
                node = self._main("decision", f"{did} {_signed(event)}", event.note, "allowed")
                self._link(node, "approved_by", self._named("person", event.by))
            case e.Ignored(key=str()):
                self._node("error", "The caller proposed out of turn", event.cause)
            case e.Ignored():
                sender = f" from {event.by}" if event.by else ""
                self._node("error", f"Ignored the signal {event.signal}{sender}", event.cause)

    def _fact(self, tool: str, value: Json | None, entities: Iterable[str]) -> str:
        shown = clip(json.dumps(value, ensure_ascii=False), 300)
        node = self._facts[tool] = self._node("fact", tool, shown)
        self._touch(node, "read", entities)
        return node

    def _allowed(self, event: e.Allowed) -> None:
        grounds = [*self._proposal(event, event.origins), *map(self._rule, event.checks)]
        again = " again" if event.by == "recheck" else ""
        label = f"Allowed {event.tool or event.event}{again} in {_state(event)}"
        if event.tool_kind == "read":  # it explains something only through the fact that it gives
            node = self._node("decision", label, "", "allowed")
        else:
            node = self._main("decision", label, "", "allowed")
            self._touch(node, "read", event.entities)
        self._link(node, "derived_from", *grounds)
        self._running = node, event
        if event.tool_kind in ("write", "effect"):
            if event.by == "person" and self._replaceable:
                # An edit decides its call and all later ones anew, so as many old ones go.
                self._replaceable -= 1
                del self._staged[self._replaceable : self._replaceable + 1]
            self._staged.append(event.entities)
        elif event.tool_kind == "answer":
            self._link(self._fact(str(event.tool), event.arguments, ()), "derived_from", node)

    def _performed(self, event: e.Performed) -> None:
        if self._running and event.result is not None:
            decision, call = self._running
            asked_for = call.entities if call.tool_kind == "read" else ()
            fact = self._fact(event.tool, event.result, (*asked_for, *event.entities))
            self._link(fact, "derived_from", decision)
            if call.tool_kind == "write" and self._staged:
                self._staged[-1] += event.entities

    def _denied(self, event: e.Denied) -> None:
        is_body = event.cause == "refused"
        proposal = [] if is_body else self._proposal(event, {})
        failed = [self._rule(check) for check in event.checks if not check.passed]
        rules = failed or [self._node("rule", event.rule, event.reason, "refused")]
        label = f"{'Refused' if is_body else 'Denied'} {event.tool or 'a turn'} in {_state(event)}"
        node = self._main("decision", label, "", "refused")
        self._link(node, "derived_from", *proposal)
        self._link(node, "rejected_because", *rules)
        self._touch(node, "read", event.entities)
        if is_body and event.tool and self._running and self._running[1].tool_kind == "write":
            del self._staged[-1:]

    def _proposal(self, event: e.Allowed | e.Denied, origins: dict[str, str]) -> list[str]:
        if not event.tool or event.by not in _PROPOSERS:
            return []
        # Arguments that were not valid are left out: nothing has marked their secrets.
        call = event.tool if event.arguments is None else call_in_words(event.tool, event.arguments)
        named = {name: self._proposer if each == MODEL else each for name, each in origins.items()}
        sources = ", ".join(f"{name} from {origin}" for name, origin in named.items())
        who = _PROPOSERS[event.by].format(self._proposer.capitalize())
        node = self._node("proposal", f"{who} {call}", sources)
        tools = (
            each.split(".")[0] for o in origins.values() if o != MODEL for each in o.split(", ")
        )
        self._link(node, "derived_from", *(self._facts.get(tool, "") for tool in tools))
        return [node]

    def _rule(self, check: e.Check) -> str:
        words = check_in_words(check).removeprefix(check.rule).lstrip(": ")
        node = self._node("rule", check.label, words, "allowed" if check.passed else "refused")
        self._link(node, "read", *(self._facts.get(tool, "") for tool in check.facts.values()))
        return node

    def _answered(self, event: e.Answered) -> None:
        is_yes, person = event.verdict == "approve", self._named("person", event.by)
        is_no = event.verdict in ("reject", "revise")
        label = f"{_ANSWERS[event.verdict]} by {_signed(event)}"
        note = json.dumps(clip(event.note, 500), ensure_ascii=False) if event.note else ""
        node = self._main("decision", label, note, "refused" if is_no else "allowed")
        cause: Cause = "approved_by" if is_yes else "rejected_because" if is_no else "derived_from"
        self._link(node, cause, person)
        self._replaceable = len(self._staged) if event.verdict == "edit" else 0

    def _committed(self, event: e.Committed) -> None:
        parts = [*map(change_in_words, event.changes[:_CHANGES_SHOWN])]
        if more := event.changes[_CHANGES_SHOWN:]:
            parts.append(f"{len(more)} more")
        parts += (
            f"then {each['tool']}" for each in event.effects[:_CHANGES_SHOWN] if "tool" in each
        )
        for each in (each for each in event.effects if "key" in each):
            self._effects[each["key"]] = f"Effect {each['tool']} ({each['key']})"
            self._tools[each["key"]] = each["tool"]
            self._effects[undo_key(each["key"])] = f"The undo of {each['tool']}"
        label = f"Commit {event.ordinal}" + (", made before a reset" if event.repeated else "")
        label += f", to undo effect {event.compensates}" if event.compensates else ""
        node = self._main("commit", label, "; ".join(parts), "allowed")
        self._link(node, "approved_by", *(self._named("person", by) for by in event.approvers))
        if not event.compensates:
            self._committed_to, self._staged = self._staged, []
        for entities in self._committed_to:
            self._touch(node, "changed", entities)

    def _delivered(self, event: e.Delivered) -> None:
        verb = "has" if event.status == "failed" else "is"
        label = f"{self._effects.get(event.effect, event.effect)} {verb} {event.status}" + (
            f", says {event.by}" if event.by else ""
        )
        node = self._main("commit" if event.status == "delivered" else "error", label, event.detail)
        if event.by:
            self._link(node, "derived_from", self._named("person", event.by))
        if event.result is not None:
            tool = self._tools.get(event.effect, str(event.fact))
            self._link(self._fact(tool, event.result, event.entities), "derived_from", node)

    def _ended(self, event: e.Ended) -> None:
        self.ended, is_good = event, event.outcome in ("committed", "completed")
        label = f"Ended {event.outcome}"
        node = self._main("decision", label, event.reason, "allowed" if is_good else "refused")
        self.ending = self.line[-1]
        if not is_good and event.rule not in ("", "reject", "expire"):
            self._link(node, "rejected_because", self._node("rule", event.rule, "", "refused"))
        if not is_good:
            self._drop_staged(node)

    def _drop_staged(self, node: str) -> None:
        for entities in self._staged if node else ():
            self._touch(node, "read", entities)
        self._staged = []

    def _main(self, kind: Kind, label: str, detail: str, verdict: Verdict = "") -> str:
        """A node on the run's main line, which follows from the one before it."""
        node = self._node(kind, label, detail, verdict)
        self._link(node, "derived_from", *(each.id for each in self.line[-1:]))
        self.line.append(self._nodes[node])
        return node

    def _node(self, kind: Kind, label: str, detail: str, verdict: Verdict = "") -> str:
        name = f"{kind}:{len(self._nodes)}"
        self._nodes[name] = Node(name, kind, label, detail, verdict, self._at)
        return name

    def _named(self, kind: Kind, label: str) -> str:
        name = f"{kind}:{label}"
        self._nodes.setdefault(name, Node(name, kind, label, "", "", self._at))
        return name

    def _touch(self, node: str, cause: Cause, entities: Iterable[str]) -> None:
        self._link(node, cause, *(self._named("entity", each) for each in entities))

    def _link(self, source: str, cause: Cause, *targets: str) -> None:
        self._edges.update((Edge(source, cause, target), None) for target in targets if target)


def _state(event: e.Allowed | e.Denied) -> str:
    """For a tool in `then=`, the state that its transition leaves."""
    return event.state.partition(".")[0]


def _signed(event: e.Answered | e.Resumed | e.Acted) -> str:
    return f"{event.by} (verified)" if event.verified else event.by


def _rule_last(reason: str) -> str:
    rule, _, words = reason.partition(": ")
    return f"{words} ({rule})" if words and rule.isidentifier() else reason
