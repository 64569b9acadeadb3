"""The short form in full: `allow`, `review=`, `Approval(then=)` and `otherwise`."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace

from stategate.errors import DefinitionError
from stategate.graph.guards import Predicate
from stategate.graph.states import Approval, Chat, Commit, Confirmation, State, Transition
from stategate.graph.tools import Answer, Tool, info_of, is_staged_tool


class Expansion:
    """What is written out in full always comes before what the short form would add."""

    def __init__(
        self, states: dict[str, State], written: list[Transition], declares: Callable[[State], bool]
    ) -> None:
        self.states, self.transitions = states, sorted(written, key=lambda each: each.number)
        # Of each Approval in short form: where a yes leads, and where a no goes back to.
        self._yes = {n: s.then for n, s in states.items() if isinstance(s, Approval) and s.then}
        self._back: dict[str, set[str | None]] = {}
        self._from_allow: dict[str, bool] = {}  # whether all that it reviews is
        self._declares = declares
        self._inline: dict[int, Approval] = {}  # this graph's copy of each Approval without a name
        self._open = ""  # the state that offers what `allow` names
        for each in list(self.transitions):
            self._at = each.place
            self._replace(each, *self._reviewed(self._placed(each), each.source is None))
        for each in [each for each in self.transitions if each.otherwise]:
            self._replace(each, replace(each, unless=(*each.unless, *self._rivals(each))))
        for name, yes in self._yes.items():
            self._at = states[name].place
            self._add_answers(states[name], yes)

    def name_of(self, state: State | None) -> str:
        # Another graph's state must not pass for one of the same name, which may ask less.
        own = self.states.get(state.id) if isinstance(state, State) else None
        if not (state and own and (state is own or self._declares(state))):
            raise self._fault("it leads out of the graph: declare its states in the class")
        return state.id

    def _replace(self, old: Transition, *new: Transition) -> None:
        at = self.transitions.index(old)
        self.transitions[at : at + 1] = new

    def _placed(self, each: Transition) -> Transition:
        """With the states that `allow` leaves out."""
        if each.source:
            self.name_of(each.source), self.name_of(each.target)
            return each
        self._open = self._open or self._opening().id
        source, tool = self.states[self._open], each.calls[0]
        if any(map(is_staged_tool, (tool, *each.then))):
            target = self._commit(final=_ends_run(each))
            ways = {x.name for x in self.transitions if x.source and x.source.id == target.id}
            for name in () if target.ends else ("fail",) if ways - {"fail"} else ("go_on", "fail"):
                self._add(name, target, source, loop=True)
        elif _ends_run(each):
            target = self._state("FINISHED", lambda: State(final=True))
        elif each.review:
            raise self._fault("only a write, an effect or an answer can be reviewed")
        else:
            target = source
        return replace(each, source=source, target=target, loop=target is source)

    def _opening(self) -> State:
        """Where nothing would end the run, it is a conversation."""
        kind = State if any(_ends_run(x) for x in self.transitions if not x.source) else Chat
        initial = (state for state in self.states.values() if state.initial)
        return next(initial, None) or self._state("OPEN", lambda: kind(initial=True))

    def _commit(self, *, final: bool) -> State:
        commits = [each for each in self.states.values() if isinstance(each, Commit)]
        own = [each for each in commits if each.ends == final]
        if own[1:]:
            raise self._fault("allow cannot choose among the graph's Commit states: use .to(...)")
        # A Commit that its author never wrote must not be a way round the limits that they did.
        made = Commit(final=final, limits=[*dict.fromkeys(x for c in commits for x in c.limits)])
        name = "DONE" if final else "COMMITTED"
        return own[0] if own else self._state(name, lambda: made, is_new=True)

    def _reviewed(self, each: Transition, is_allowed: bool) -> Iterator[Transition]:
        review, target = each.review, self.states[self.name_of(each.target)]
        if review is None:
            yield each
            return
        approval = getattr(review, "approval", None)
        if isinstance(approval, State) and approval.id:
            approval = self.states[self.name_of(approval)]  # as a subclass may have replaced it
        if not isinstance(approval, Approval):
            raise self._fault("review= takes an Approval, or its .when(...) or .unless(...)")
        if not approval.id:
            if id(approval) not in self._inline:
                made = self._inline[id(approval)] = copy(approval)
                self._state(f"{each.name.upper()}_REVIEW", lambda: made, is_new=True)
            approval = self._inline[id(approval)]
        yes = self._yes.setdefault(approval.id, approval.then or target)
        if self.name_of(yes) != target.id:
            raise self._fault(f"it leads to {target.id}, and a yes in {approval.id} does not")
        self._from_allow[approval.id] = is_allowed and self._from_allow.get(approval.id, True)
        goes_on = isinstance(each.source, Chat) or (is_allowed and not target.ends)
        self._back.setdefault(approval.id, set()).add(
            self.name_of(each.source) if goes_on else None
        )
        direct, asked = replace(each, review=None), replace(each, target=approval, review=None)
        if review.asks_if or review.spares_if:
            yield replace(direct, last_when=review.spares_if, last_unless=review.asks_if)
            name = f"{each.name}_reviewed"
            asked = replace(
                asked, last_when=review.asks_if, last_unless=review.spares_if, name=name
            )
        yield asked

    def _rivals(self, each: Transition) -> Iterator[tuple[Predicate, ...]]:
        """The guards of each transition that comes before an `otherwise`, less its own."""
        self._at, source = each.place, self.name_of(each.source)
        by_gate = ("escalate", "fail") if isinstance(each.source, Commit) else ("escalate",)
        rivals = [
            other
            for other in self.transitions
            if (self.name_of(other.source), other.calls) == (source, each.calls)
            and not (other.otherwise or other.name in by_gate)
        ]
        if not rivals:
            raise self._fault(
                "otherwise needs another transition from that state for the same call"
            )
        # The two halves of a `review=` together match wherever its own guards hold.
        for other in {x.number: x for x in rivals}.values():
            if other.unless:
                raise self._fault(f"otherwise cannot follow {other.name}, which has unless=")
            guards = tuple(g for g in other.when if g not in each.when)
            if not guards:
                raise self._fault(
                    f"it can never be taken, as {other.name} matches whenever it does"
                )
            yield guards

    def _add_answers(self, approval: State, yes: State) -> None:
        yes = self.states[self.name_of(yes)]
        if (written := self._find("approve", approval)) and self.name_of(written.target) != yes.id:
            raise self._fault(
                f"a yes in {approval.id} has to lead to {yes.id}, and approve does not"
            )
        self._add("approve", approval, yes)
        back = self._back.get(approval.id, set())
        source = self.states.get(next(iter(back)) or "") if len(back) == 1 else None
        for name in ("reject", "expire", "revise") if source else ("reject", "expire"):
            if not self._find(name, approval):
                no = source or self._state("NOT_APPROVED", lambda: State(final=True))
                self._add(name, approval, no, loop=bool(source))
        if self._from_allow.get(approval.id):  # one call is all that is staged, so it can be redone
            self._add("revise", approval, self.states[self._open], loop=True)
        if not isinstance(approval, Confirmation):
            for each in [x for x in self.transitions if self.name_of(x.target) == approval.id]:
                self._add_escalation(self.states[self.name_of(each.source)], approval, yes)

    def _add_escalation(self, source: State, approval: State, yes: State) -> None:
        """Past a `Limit` the same people decide, if there is no doubt which, and about what."""
        ways: dict[str, list[type[Tool]]] = {}
        for x in (x for x in self.transitions if self.name_of(x.source) == source.id):
            tools = filter(is_staged_tool, (*x.calls, x.runs, *x.then))
            ways.setdefault(self.name_of(x.target), []).extend(tools)
        targets = [self.states[name] for name in ways]
        commits = [each for each in targets if isinstance(each, Commit)]
        people = [
            x.id for x in targets if isinstance(x, Approval) and not isinstance(x, Confirmation)
        ]
        if ([each.id for each in commits], people) != ([yes.id], [approval.id]):
            return
        # `then=` names the people for a whole Commit, and `review=` only for its own tools.
        limited = tuple(each.tool for each in commits[0].limits if not each.hard)
        others = (x for x in ways[yes.id] if not issubclass(x, tuple(ways[approval.id])))
        is_for_others = any(issubclass(x, limited) or info_of(x).may_ask for x in others)
        if getattr(approval, "then", None) or not is_for_others:
            self._add("escalate", source, approval)

    def _state(self, name: str, make: Callable[[], State], *, is_new: bool = False) -> State:
        if name not in self.states:
            self.states[name] = state = make()
            state._set_id(name)
            state.place = self._at
        elif is_new:
            raise self._fault(f"it needs a state named {name}: give the graph's own another name")
        return self.states[name]

    def _find(self, name: str, source: State) -> Transition | None:
        found = (
            x for x in self.transitions if x.name == name and x.source and x.source.id == source.id
        )
        return next(found, None)

    def _add(self, name: str, source: State, target: State, *, loop: bool = False) -> None:
        if not self._find(name, source):
            self.transitions.append(
                Transition(source, target, loop=loop, name=name, place=self._at)
            )

    def _fault(self, fault: str) -> DefinitionError:
        return DefinitionError(f"{self._at}: {fault}")


def _ends_run(each: Transition) -> bool:
    return each.final or any(isinstance(t, type) and issubclass(t, Answer) for t in each.calls)
