"""One transcript's run. `advance` decides, and the recording meets its needs."""

from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from stategate.errors import InputError
from stategate.gate import events as e
from stategate.gate import needs, people
from stategate.gate.advance import advance
from stategate.gate.bindings import Missing, bound_arguments
from stategate.gate.fold import after
from stategate.gate.run import Known, Run
from stategate.graph.markers import marks
from stategate.graph.rules import Rules, fact_of
from stategate.graph.tools import Fact, ToolInfo
from stategate.graph.values import call_from, call_json, fact_json
from stategate.jsondata import Json, load_arguments
from stategate.replay.evidence import Evidence, Ruling, Verdict, rule_of, stopped
from stategate.replay.freshness import consult_for_write, unsure, with_current_facts
from stategate.replay.messages import DECODER, Call, Message, as_json
from stategate.replay.results import has_failed

_MAX_EVENTS = 1000  # after one call


class Walk:
    """People are taken to say yes, and commits to succeed."""

    def __init__(self, rules: Rules, run: Run, evidence: Evidence) -> None:
        self.rules, self.run, self.evidence = rules, run, evidence
        self._unread: set[str] = set()  # facts that a call gave, and the recording does not show
        self._gaps: set[type[Fact]] = set()  # calls and results that the run's history lacks
        self._early: dict[str, tuple[Call, Fact | None]] = {}  # reads before they were offered
        self._go_on(None, has_run=True)

    def hear(self, message: Message) -> None:
        """A message without calls."""
        if message.role == "user":
            self._add(e.Heard(text=message.text))
        elif message.role == "assistant":
            self._add(e.Proposed(), e.Replied(until=self.run.now))

    def take(self, call: Call, fact: Fact | None) -> Ruling:
        """Judge a call whose result was this fact. Only one that passed and ran moves the run."""
        tool, has_run = self.rules.tools.get(call.tool), not has_failed(call.result)
        arguments = self._without_bound(tool, call.arguments) if tool else call.arguments
        self._add(e.Proposed(calls=(e.Proposal(id=call.id, tool=call.tool, arguments=arguments),)))
        self.evidence.begin_call()
        before = self.run
        ruling = self._go_on(fact, has_run=has_run)
        is_stopped = ruling.verdict in ("deny", "unknown")
        if is_stopped or not has_run:
            # Each call is judged alone, so this costs no strike and withdraws nothing.
            denial = e.Denied(state=before.state, cause="refused", rule="", reason="", call=call.id)
            self.run = after(before, denial)
        if tool and tool.kind != "answer" and has_run and is_stopped:
            self._happened(tool, call, fact)
        elif tool and tool.kind == "read" and not has_run:
            self.evidence.note(tool, self._arguments(tool, call)[0], None)
        elif tool is None and has_run:  # for all that is known of it, it is a write
            given: Json = {}
            with suppress(InputError):
                given = load_arguments(call.arguments)[0]
            self.evidence.outdate(given)
            self._early = {}
        elif has_run:
            self._catch_up()
        return ruling

    def _add(self, *events: e.Event) -> None:
        for event in events:
            self.run = after(self.run, event)

    def _go_on(self, fact: Fact | None, *, has_run: bool) -> Ruling:
        """Until the model has its next turn, or the gate stops."""
        ruling = Ruling("allow", "")
        for _ in range(_MAX_EVENTS):
            match step := self._next():
                case Ruling():
                    return step
                case e.Allowed():
                    if step.by == "model":
                        verdict: Verdict = "ask" if step.doubts else "allow"
                        ruling = Ruling(verdict, rule_of(step), "; ".join(step.doubts))
                    if refusal := self._carry_out(step, fact, has_run=has_run):
                        return Ruling("deny", "refused", refusal)
                case needs.Ask():
                    asked = people.request(self.rules, self.run)
                    if ruling.verdict == "allow" and not asked.confirmation:
                        ruling = Ruling("ask", ruling.rule, f"it waits in {self.run.state}")
                    self._add(asked, e.Settled(request=asked.id, event="approve"))
                case needs.Commit():
                    self._commit()
                case e.Moved() | e.Doubted():
                    self._add(step)
                case e.Ended():  # it is left open, for the gate to deny what follows
                    return self._ending(step) or ruling
                case _:
                    return ruling
        return Ruling("unknown", "loop", f"code steps loop in {self.run.state}")

    def _next(self) -> e.Event | needs.Need | Ruling:
        def judge(run: Run) -> e.Event | needs.Need:
            return advance(self.rules, run)

        run = self.run
        step = self.evidence.decide(run, judge)
        if isinstance(step, e.Allowed):  # a commit would read its guards' facts again
            current = with_current_facts(self.rules, run, step, self.evidence)
            if isinstance(current, needs.Look):
                step = current
            elif current is not run:
                step = self.evidence.decide(current, judge)
        if isinstance(step, e.Allowed | e.Denied) and (
            doubt := unsure(self.rules, step, self._unread - run.facts.keys(), self._gaps)
        ):
            return doubt
        if isinstance(step, needs.Look):
            return self.evidence.lacking(step, run)
        return stopped(step, run) if isinstance(step, e.Denied) else step

    def _ending(self, ended: e.Ended) -> Ruling | None:
        state = self.run.state
        if self.rules.nodes[state].state.outcome == "rejected":
            return Ruling("deny", state, f"it ends the run in {state}")
        is_stop = ended.rule and not self.rules.nodes[state].state.ends
        return Ruling("deny", ended.rule, ended.reason) if is_stop else None

    def _carry_out(self, call: e.Allowed, fact: Fact | None, *, has_run: bool) -> str:
        """Give an allowed call its recorded result. Returns the refusal of a read."""
        tool = self.rules.tools.get(str(call.tool))
        if tool is None or tool.kind == "answer":
            self._add(call)
            return ""
        result, marked = (fact_json(fact), marks(fact)) if fact else (None, {})
        if call.by == "code":
            look = needs.Look(tool, call.arguments)
            looked = self.evidence.find(look) if tool.kind == "read" else None
            if looked and looked.refusal:
                return looked.refusal
            result, marked = (looked.result, {"secrets": looked.secrets}) if looked else (None, {})
        if tool.kind != "read":
            consult_for_write(self.rules, self.run, tool, self.evidence)
            self._early = {}
        if has_run and (call.by == "model" or tool.kind != "read"):
            self.evidence.note(tool, call.arguments, result)
        if call.fact:  # an older one must not pass for this one
            self._unread.add(call.fact)
            self._know(call.fact, None)
        if tool.kind == "effect" and call.by == "model":
            # Its agent had the result at once, and did not wait for a commit.
            self._add(call.model_copy(update={"fact": None}))
            self._know(call.fact, None if result is None else Known(result, self.run.now, call))
        else:
            self._add(call)
        if has_run and tool.kind == "write" and tool.result and result is None:
            self._gaps.add(tool.result)
        value = tool.value_in(fact) if call.by == "model" else None
        self._add(e.Performed(tool=tool.name, result=result, value=value, **marked))
        return ""

    def _know(self, fact: str | None, known: Known | None) -> None:
        facts = {name: each for name, each in self.run.facts.items() if name != fact}
        self.run = replace(self.run, facts=facts | ({fact: known} if fact and known else {}))

    def _commit(self) -> None:
        ordinal = self.run.commits + 1
        effects = tuple(
            {"key": f"{ordinal}:{n}", **each} for n, each in enumerate(self.run.staged_effects)
        )
        self._add(e.Committed(ordinal=ordinal, digest="", changes=(), effects=effects))
        self._add(*(e.Delivered(effect=each["key"], status="delivered") for each in effects))

    def _happened(self, tool: ToolInfo, call: Call, fact: Fact | None) -> None:
        """A stopped call ran all the same, so later ones are judged in the world that it left."""
        before, kind = self.run, fact_of(tool)
        arguments, value = self._arguments(tool, call)
        made = e.Allowed(
            by="model",
            state=before.state,
            event="",
            tool=tool.name,
            tool_kind=tool.kind,
            arguments=arguments,
            fact=kind.__name__ if kind else None,
            untrusted=tool.tool.untrusted,
            value=value or Decimal(0),
        )
        self._carry_out(made, fact, has_run=True)
        if value is None:  # no guard could read it as a call of this tool
            self.run = replace(self.run, way=before.way)
            self._gaps |= {tool.tool, kind or tool.tool} if tool.kind != "read" else set()
        elif self.run.staged and not before.staged:
            self._commit()
            self._add(e.Moved(event="", source=before.state, target=before.state))
        if tool.kind == "read" and tool.name not in self.rules.nodes[before.state].offers:
            self._early[tool.name] = call, fact

    def _arguments(self, tool: ToolInfo, call: Call) -> tuple[Json, Decimal | None]:
        """As the gate would record them, and the call's value, which is None if they are wrong."""
        given: Json = {}
        try:
            given, digits = load_arguments(call.arguments)
            with suppress(Missing):
                given = bound_arguments(self.run, tool) | given
            made = call_from(tool.tool, given, digits)
            return call_json(made), Decimal(0) if tool.kind == "read" else tool.value(made)
        except Exception:  # users' validators run here
            return given, None

    def _catch_up(self) -> None:
        """Reads that came early, and that this state waits for together, need not be made again."""
        edges = self.rules.nodes[self.run.state].edges
        for name in sorted({name for edge in edges for name in edge.together} & self._early.keys()):
            if name in self._early:
                hops = self.run.spent.hops
                self.take(*self._early.pop(name))
                self.run = replace(self.run, spent=self.run.spent.model_copy(update={"hops": hops}))

    def _without_bound(self, tool: ToolInfo, arguments: str) -> str:
        """Other agents pass what our gate fills in. That is fine where the two agree."""
        if not tool.bound:
            return arguments
        try:
            given = load_arguments(arguments)[0]
        except InputError:
            return arguments
        agreed = set()
        for name in tool.bound.keys() & given.keys():
            bound = tool.bound[name]
            known = self.run.facts.get(bound.fact.__name__)
            if known and bound.fact is self.rules.input and bound.field not in known.value:
                known = Known({**known.value, bound.field: given[name]}, known.at)
                self._know(bound.fact.__name__, known)
            if known is None or known.value.get(bound.field) == given[name]:
                agreed.add(name)
        if not agreed:
            return arguments
        return as_json({k: v for k, v in DECODER.decode(arguments).items() if k not in agreed})
