"""Following both graphs at once: wherever the wide one goes, the narrow one has to go along.

There are finitely many situations, so a search that meets no suspicion covers runs of any length.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stategate.graph.markers import Trusted
from stategate.graph.rules import FAIL, Rules, fact_of
from stategate.proof.comparison import states
from stategate.proof.comparison.judge import Judge
from stategate.proof.comparison.legs import Leg, Legs, Place, causes_in, is_forced, is_review
from stategate.proof.comparison.suspicions import Stride, Suspicion, Trail
from stategate.proof.comparison.versions import Pair
from stategate.proof.terms import TRUE, all_of, any_of, no

_MOST_SITUATIONS = 20_000
_DROPS = {"reject": "rejected", "expire": "left to expire", "revise": "sent back"}


@dataclass(frozen=True)
class _Situation:
    wide: Place
    narrow: Place
    staged: frozenset[str] = frozenset()  # the tools
    apart: frozenset[str] = frozenset()  # the facts that the two may not agree on
    # If a review that only the wide one has drops calls, the narrow one has never been sent them.
    before: Place | None = None
    since: frozenset[str] = frozenset()  # the facts that those calls gave


class Lockstep:
    def __init__(self, pair: Pair) -> None:
        self.pair, self.judge = pair, Judge(pair)
        wide, narrow, people = pair.wide.rules, pair.narrow.rules, pair.wide.agent.people
        # A limit or a doubt that is gone is reported as such.
        self.wide, self.narrow = (Legs(each, people, causes_in(wide)) for each in (wide, narrow))
        self.known = _surely_known(wide)
        self.suspicions: list[Suspicion] = []
        self.trails: dict[str, Trail] = {"": ()}  # to the first call of each tool
        self.states = {(wide.initial, narrow.initial)}  # those that stand for each other
        self._matches: dict[object, tuple[list[Leg], bool, tuple[str, ...]]] = {}
        self._search()

    def _search(self) -> None:
        start = _Situation(Place(self.wide.rules.initial), Place(self.narrow.rules.initial))
        queue, seen = deque[tuple[_Situation, Trail]]([(start, ())]), {start}
        while queue and len(seen) <= _MOST_SITUATIONS:
            now, trail = queue.popleft()
            others = self.narrow.out_of(now.narrow, now.staged)
            for leg in self.wide.out_of(now.wide, now.staged):
                follow = self._dropping if leg.end in _DROPS else self._going
                for then, longer in follow(now, leg, others, trail):
                    if then not in seen:
                        seen.add(then)
                        queue.append((then, longer))
        if queue:
            self._suspect(Suspicion("the graphs have too many paths to compare"))

    def _suspect(self, *suspicions: Suspicion) -> None:
        self.suspicions += suspicions

    def _match(
        self, now: _Situation, leg: Leg, others: Sequence[Leg]
    ) -> tuple[list[Leg], bool, tuple[str, ...]]:
        """The legs that can go along with this one, and whether it may be taken without them."""
        key = now.apart, _identity(leg), *map(_identity, others)
        if key not in self._matches:
            judge, pair = self.judge, self.pair
            judge.begin(now.apart)
            mine = judge.takes(pair.wide, leg)
            theirs = [judge.takes(pair.narrow, each) for each in others]
            taken = all_of([mine, judge.knows(self.known[leg.states[0]]) if leg.states else TRUE])
            found, is_alone = [n for n, each in enumerate(theirs) if each.eq(mine)], False
            if not found:
                found = [n for n, each in enumerate(theirs) if judge.allows(all_of([taken, each]))]
                is_alone = judge.allows(all_of([taken, no(any_of(theirs))]))
            unclear = judge.unclear() if is_alone and others else ()
            self._matches[key] = [others[n] for n in found], is_alone, unclear
        return self._matches[key]

    def _going(
        self, now: _Situation, leg: Leg, others: list[Leg], trail: Trail
    ) -> Iterator[tuple[_Situation, Trail]]:
        alike = [each for each in others if _does_the_same(leg, each)]
        if not alike and leg.tool and leg.tool.name in now.wide.visited:
            return  # it reads again what it has just read
        if not alike and leg.tool and is_forced(self.wide.rules, leg.last):
            yield self._read_alone(now, leg), (*trail, Stride(leg))
            return
        fitting = [each for each in alike if states.asks_as_much(leg.approvals, each.approvals)]
        matches, is_alone, unclear = self._match(now, leg, fitting)
        if is_alone:
            lax = self._match(now, leg, [each for each in alike if each not in fitting])[0]
            for other in lax:
                found = states.lesser_people(self.pair, _deed(now, leg), leg, other)
                self._suspect(*(replace(e, trail=(*trail, Stride(leg, (other,)))) for e in found))
            if not lax or self._match(now, leg, alike)[1]:
                alone = (*trail, Stride(leg, tuple(alike), is_alone=True))
                self._suspect(Suspicion(self._told(now, leg), trail=alone, unclear=unclear))
        for other in matches:
            longer = (*trail, Stride(leg, (other,)))
            self._note(leg, other)
            if leg.tool:
                self.trails.setdefault(leg.tool.name, longer)
                self._suspect(*states.laxer_turn(self.pair, leg.last, other.last))
                yield self._called(now, leg, other), longer
            else:
                self._suspect(*states.laxer_limits(self.pair, leg, other, now.staged))
                yield from self._committed(now, leg, other, longer)

    def _dropping(
        self, now: _Situation, leg: Leg, others: list[Leg], trail: Trail
    ) -> Iterator[tuple[_Situation, Trail]]:
        asking = [each for each in others if len(each.approvals) == len(leg.approvals)]
        alike = [each for each in asking if each.end == leg.end]
        matches, is_alone, _ = self._match(now, leg, alike)
        then = _Situation(Place(leg.last.target), now.narrow, apart=now.apart)
        for other in matches:
            self._note(leg, other)
            yield replace(then, narrow=Place(other.last.target)), (*trail, Stride(leg, (other,)))
        if not is_alone:
            return
        closed = [each for each in asking if each.end == "reject" and leg.end == "revise"]
        closed = [e for e in closed if not self.narrow.rules.nodes[e.last.source].edge(leg.end)]
        if found := self._match(now, leg, closed)[0]:
            what = f"a request in {leg.last.source} can be {_DROPS[leg.end]}"
            self._suspect(Suspicion(what, trail=(*trail, Stride(leg, tuple(found)))))
        then = replace(then, narrow=now.before or now.narrow, apart=now.apart | now.since)
        yield then, (*trail, Stride(leg, tuple(alike), is_alone=True))

    def _called(self, now: _Situation, leg: Leg, other: Leg) -> _Situation:
        tool = leg.tool
        fact = fact_of(tool) if tool else None
        gives = frozenset([fact.__name__] if fact else ())
        is_staged = tool and tool.kind in ("write", "effect")
        staged = now.staged | {tool.name} if tool and is_staged else now.staged
        is_kept = not (tool and tool.kind == "write")  # a write's result goes when it is dropped
        return _Situation(
            self.wide.after_call(now.wide, leg, staged),
            self.narrow.after_call(now.narrow, other, staged),
            staged,
            now.apart - gives,
            now.before if now.staged else now.narrow,
            (now.since if now.staged else frozenset()) | (gives if is_kept else frozenset()),
        )

    def _read_alone(self, now: _Situation, leg: Leg) -> _Situation:
        fact = leg.tool and fact_of(leg.tool)
        for tool in self.wide.rules.infos:
            for name, origin in tool.origins.items():
                if fact and leg.tool and {Trusted, fact} & set(origin.sources):
                    self._suspect(Suspicion(f"{tool.name}.{name} may come from {leg.tool.name}"))
        apart = now.apart | {fact.__name__} if fact else now.apart
        return replace(now, wide=self.wide.after_call(now.wide, leg, now.staged), apart=apart)

    def _committed(
        self, now: _Situation, leg: Leg, other: Leg, trail: Trail
    ) -> Iterator[tuple[_Situation, Trail]]:
        then = _Situation(Place(leg.last.target), Place(other.last.target), apart=now.apart)
        yield then, trail
        mine = self.wide.rules.nodes[leg.last.target].edge(FAIL)
        theirs = self.narrow.rules.nodes[other.last.target].edge(FAIL)
        may_fail = any(self.wide.rules.tools[name].kind == "effect" for name in now.staged)
        if may_fail and mine and mine.by == "gate":
            narrow = Place(theirs.target if theirs and theirs.by == "gate" else None)
            self.states |= {(mine.target, narrow.state or "")}
            failed = Stride(Leg(FAIL, mine, (FAIL,)))
            yield replace(then, wide=Place(mine.target), narrow=narrow), (*trail, failed)

    def _note(self, leg: Leg, other: Leg) -> None:
        if len(leg.states) == len(other.states):
            self.states.update(zip(leg.states, other.states, strict=True))
        if leg.last.together == other.last.together:
            self.states.add((leg.last.target, other.last.target))

    def _told(self, now: _Situation, leg: Leg) -> str:
        narrow = self.pair.name(self.pair.narrow)
        if leg.tool and leg.tool.name not in self.narrow.rules.tools:
            return f"{leg.tool.name} can be called, which {narrow} does not have"
        how = " with a review" if any(map(is_review, leg.approvals)) else ""
        where = f"{leg.last.name}, from {leg.last.source}"
        return f"{_deed(now, leg)}{how} where {narrow} does not allow it ({where})"


def _deed(now: _Situation, leg: Leg) -> str:
    if leg.tool:
        return f"{leg.tool.name} is called"
    return f"{' and '.join(sorted(now.staged))} {'are' if len(now.staged) > 1 else 'is'} committed"


def _identity(leg: Leg) -> object:
    return leg.edge, leg.moves, leg.states, leg.doubts


def _does_the_same(leg: Leg, other: Leg) -> bool:
    if not (leg.tool and other.tool):
        return leg.end == other.end
    is_freer = leg.tool.free and (leg.last.by, other.last.by) == ("model", "code")
    # The commit does not check the guards of a read that left the run where it was.
    stays = [each.last.source == each.last.target for each in (leg, other)]
    is_unchecked = leg.tool.kind == "read" and other.last.guards and stays == [True, False]
    return leg.tool.name == other.tool.name and not (is_freer or is_unchecked)


def _surely_known(rules: Rules) -> dict[str, frozenset[str]]:
    """By state, the facts that every run has there, and that do not expire."""
    lasting = frozenset(name for name, fact in rules.facts.items() if fact.ttl is None)
    known = dict.fromkeys(rules.nodes, lasting) | {rules.initial: lasting & {rules.input.__name__}}
    before = None
    while known != before:
        before = dict(known)
        for edge in rules.edges:
            tools = [edge.tool, *(rules.tools[name] for name in edge.together)]
            facts = (fact_of(each) for each in tools if each and each.kind == "read")
            known[edge.target] &= known[edge.source] | {each.__name__ for each in facts if each}
    return known
