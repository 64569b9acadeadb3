"""The steps that a run can take from a world. This mirrors `gate.advance` and `gate.fold`.

An exact path names its unknowns afresh at each step and keeps every claim, so it can be solved for
concrete calls. A loose path names them after their transition or their fact, and forgets what it
knew of a name when that is used again. So it has finitely many worlds, and they cover all runs.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta

from stategate.graph.guards import Guard
from stategate.graph.promises import covers
from stategate.graph.rules import ESCALATE, FAIL, Edge, fact_of
from stategate.graph.states import Approval, Commit, Confirmation
from stategate.graph.tools import ToolInfo
from stategate.proof import rechecks
from stategate.proof.decisions import By, Decision, Theory
from stategate.proof.lasting import Lasting
from stategate.proof.monitors import Final, Monitor
from stategate.proof.operators import copied
from stategate.proof.solver import Claim, Claims
from stategate.proof.symbols import Record, Scope
from stategate.proof.terms import MICROSECOND, all_of, no
from stategate.proof.worlds import Move, PathMove, Suspect, World


class Paths:
    def __init__(self, theory: Theory, monitor: Monitor, *, is_exact: bool, people: bool) -> None:
        self.theory, self.monitor, self.is_exact, self.people = theory, monitor, is_exact, people
        self.rules, self.solver = theory.rules, theory.solver
        self.taken: set[Edge] = set()
        self.lasting = Lasting(theory) if monitor.conditions and not is_exact else None

    def start(self) -> World:
        theory, given = self.theory, self.rules.input.__name__
        claims = frozenset(theory.known(f, is_known=n == given) for n, f in theory.latest.items())
        mark = self.monitor.happened(self.monitor.start, self.rules.initial)
        return World(self.rules.initial, mark, claims, theory.latest)

    def after(self, world: World) -> Iterator[World]:
        node = self.rules.nodes[world.state]
        if isinstance(node.state, Approval):
            yield from self._answers(world, node.state) if self.people else ()
            return
        for edge in node.edges:
            if edge.by != "gate":
                for called in self._call(world, edge, edge.by):
                    yield from self._go_on(called, edge)

    def decision(self, world: World, edge: Edge, by: By) -> Decision:
        # Later calls take other names than the suspect's, or what is known of it would be lost.
        when = len(world.steps) if self.is_exact else "later" if world.suspect else "first"
        scope = self.solver.scope(f"{edge.source} {edge.tool and edge.tool.name} {by} {when}")
        readable = world.readable if self.is_exact else self.theory.readable
        if by == "person" and self.monitor.conditions:  # an edit is judged by the commit's check
            readable = frozenset(n for n in readable if self.rules.facts[n].ttl is not None)
        given = (self.theory, edge, by, scope, world.facts, readable, self.is_exact)
        if self.is_exact:
            made = (*world.made, *(each for each in world.way if each.is_staged))
            history = [(x.decision.edge.tool, x.decision.call, x.result) for x in made]
            return Decision(*given, history=tuple((t, c, r) for t, c, r in history if t))
        return self.theory.decisions.setdefault((edge, scope, readable), Decision(*given))

    def _call(self, world: World, edge: Edge, by: By) -> Iterator[World]:
        """The gate allows the call, and its body runs."""
        tool = edge.tool
        decision = self.decision(world, edge, by)
        if (allowed := self._decided(world, decision)) is None:
            return
        self.taken.add(edge)
        suspect = world.suspect and replace(world.suspect, is_last=False)
        yield self._done(replace(allowed, suspect=suspect), decision)
        if tool is None or suspect or tool not in self.monitor.conditions:
            return
        conditions = self.monitor.conditions[tool]
        for is_bad in (True, False) if conditions and self.is_exact else (True,):
            more = [decision.fails(conditions)] if is_bad else []
            if (allowed := self._decided(world, decision, more)) and decision.call:
                suspect = Suspect(edge, decision.call, is_bad, self._sure(decision))
                yield self._done(replace(allowed, suspect=suspect), decision)

    def _decided(
        self, world: World, decision: Decision, more: Iterable[Claim] = ()
    ) -> World | None:
        world, claims = (
            self.lasting.decided(world, decision) if self.lasting else (world, [*decision.claims()])
        )
        claims += more
        if not self.is_exact:
            world = replace(world, claims=_without(world.claims, decision.scope))
        elif decision.wait is not None:
            if world.clock:
                gap = (max(world.waited, decision.wait) + timedelta(seconds=1)) // MICROSECOND
                later = decision.scope.now.formula >= world.clock.now.formula + gap
                claims.append(self.solver.claim(later, [decision.scope, world.clock]))
            world = replace(world, clock=decision.scope, waited=timedelta(0))
        return self._assuming(world, claims)

    def _assuming(self, world: World, claims: list[Claim]) -> World | None:
        if not self.solver.allows(world.claims, claims, is_quick=not self.is_exact):
            return None
        return replace(world, claims=world.claims.union(claims))

    def _done(self, world: World, decision: Decision) -> World:
        tool, result, readable = decision.edge.tool, None, world.readable
        if tool and tool.result and tool.kind == "effect":  # known only after the commit
            result = decision.scope.record("result", tool.result) if self.is_exact else None
        elif tool and (fact := fact_of(tool)):
            world = self._learn(world, tool, fact.__name__, decision)
            result = world.facts[fact.__name__]
        if self.is_exact:
            step = PathMove(decision, result, readable)
            world = replace(
                world, steps=(*world.steps, step), way=rechecks.extended(world.way, step)
            )
        if tool is None:
            return world
        if tool.kind in ("write", "effect"):
            world = replace(world, is_staged=True, was_staged=world.is_staged)
        if self.lasting and tool.kind == "write":
            world = self.lasting.written(world, self.monitor.conditions.get(tool, ()))
        mark = self.monitor.happened(world.mark, tool)
        return replace(world, mark=mark, length=world.length + 1)

    def _learn(self, world: World, tool: ToolInfo, name: str, decision: Decision) -> World:
        call, record = decision.call, world.facts[name]
        if self.is_exact:
            result = decision.scope.record("result", record.model)
            record = call if call and tool.kind == "answer" else result
            is_readable = tool.kind == "read" and name in self.theory.readable
            readable = world.readable | {name} if is_readable else world.readable - {name}
            world = replace(world, facts={**world.facts, name: record}, readable=readable)
            return replace(world, claims=world.claims | {self.theory.known(record)})
        claims = _without(world.claims, record.scope) | {self.theory.known(record)}
        if call and tool.kind == "answer":
            claims |= {self._same(call, record)}
        return replace(world, claims=claims)

    def _same(self, call: Record, fact: Record) -> Claim:
        if call not in self.theory.copies:
            pairs = ((call.field(name), fact.field(name)) for name in call.model.model_fields)
            same = all_of(copied(a, b) for a, b in pairs)
            self.theory.copies[call] = self.solver.claim(same, [call.scope, fact.scope])
        return self.theory.copies[call]

    def _go_on(self, world: World, edge: Edge) -> Iterator[World]:
        if edge.tool and edge.together:
            world = replace(world, visited=world.visited | {edge.tool.name})
        if isinstance(world.mark, Final) or not edge.together <= world.visited:
            yield world
            return
        is_editable = edge.by == "model" and edge.tool and edge.tool.kind != "read"
        world = replace(world, editable=edge if is_editable else None)
        yield from self._move(world, edge)

    def _move(self, world: World, edge: Edge) -> Iterator[World]:
        source, target = (self.rules.nodes[name] for name in (edge.source, edge.target))
        self.taken.add(edge)
        if not (isinstance(target.state, Commit) and world.is_staged):
            yield self._enter(world, edge.target)
            return
        sure = [self._sure(each) for each in world.staged]
        if world.suspect and not self.is_exact:
            sure.append(world.suspect.is_sure)
        is_asked = isinstance(source.state, Approval)
        if unstopped := self._assuming(world, [] if is_asked else sure):
            for each in (unstopped, *(self._changed(unstopped) if self.is_exact else ())):
                yield from self._commit(each, edge)
        limited = [limit.tool for limit in target.state.limits if not limit.hard]
        may_ask = self.people and (limited or self.theory.may_doubt)
        if may_ask and (escalate := source.edge(ESCALATE)):
            self.taken.add(escalate)
            tools = (each.edge.tool for each in world.staged)
            doubted: World | None = world
            if self.is_exact and not any(tool and covers(limited, tool) for tool in tools):
                doubt = no(all_of(each.formula for each in sure))
                scopes = (scope for each in sure for scope in each.scopes)
                doubted = self._assuming(world, [self.solver.claim(doubt, scopes)])
            if doubted:
                yield self._enter(self._noted(doubted, "escalate"), escalate.target)

    def _sure(self, decision: Decision) -> Claim:
        scopes = [decision.call.scope] if decision.call else []
        return self.solver.claim(decision.is_sure, scopes)

    def _commit(self, world: World, edge: Edge) -> Iterator[World]:
        source = self.rules.nodes[edge.source].state
        by_user = isinstance(source, Confirmation)
        is_excused = isinstance(source, Approval) and self.monitor.excuses(by_user=by_user)
        is_broken = world.suspect and world.suspect.is_bad and not is_excused
        mark = Final.BROKEN if is_broken else self.monitor.happened(world.mark, None)
        sent = [s for s in world.way if (tool := s.decision.edge.tool) and tool.kind == "effect"]
        made = (*world.made, *(each for each in world.way if each.is_staged))
        world = self._cleared(self._noted(world, "commit"), mark, is_committed=True)
        if isinstance(mark, Final):
            yield world
            return
        world = self._enter(world, edge.target)
        yield replace(self._delivered(world, sent), made=made)
        fail = self.rules.nodes[edge.target].edge(FAIL)
        may_fail = sent if self.is_exact else any(t.kind == "effect" for t in self.rules.infos)
        if fail and fail.by == "gate" and may_fail and not isinstance(world.mark, Final):
            self.taken.add(fail)
            yield self._enter(self._noted(self._delivered(world, []), "fail"), fail.target)

    def _delivered(self, world: World, sent: list[PathMove]) -> World:
        """On a loose path, any effect's result may be new, or gone, or as it was."""
        claims, facts = world.claims, dict(world.facts)
        for name in () if self.is_exact else self.theory.delivered:
            claims = _without(claims, facts[name].scope)
        for result in filter(None, (each.result for each in sent)):
            facts[result.model.__name__] = result
            claims |= {self.theory.known(result)}
        return replace(world, claims=claims, facts=facts)

    def _enter(self, world: World, state: str) -> World:
        world = self.lasting.entered(world, state) if self.lasting else world
        return replace(
            world,
            state=state,
            way=world.way if state == world.state else rechecks.entered(world.way, state),
            mark=self.monitor.happened(world.mark, state),
            visited=world.visited if state == world.state else frozenset(),
            editable=world.editable
            if isinstance(self.rules.nodes[state].state, Approval)
            else None,
        )

    def _answers(self, world: World, state: Approval) -> Iterator[World]:
        for edge in self.rules.nodes[world.state].edges:
            if edge.name == "approve":
                yield from self._move(self._noted(world, "approve", 1), edge)
            elif edge.name != ESCALATE:
                answered = self._noted(world, edge.name, 1)  # type: ignore[arg-type]
                if edge.name == "expire" and self.is_exact:
                    answered = replace(answered, waited=world.waited + state.expires)
                mark = self.monitor.dropped(world.mark)
                yield from self._move(self._cleared(answered, mark, is_committed=False), edge)
        yield from self._edits(world)

    def _edits(self, world: World) -> Iterator[World]:
        last, approve = world.editable, self.rules.nodes[world.state].edge("approve")
        if not (last and last.tool and approve):
            return
        world = self._noted(world, "edit")
        if last.tool.kind != "answer":
            if world.suspect and world.suspect.is_last:
                return  # the call is gone, and the path that did not follow it goes on
            mark = self.monitor.dropped(world.mark, last.tool)
            world = replace(world, mark=mark, is_staged=world.was_staged)
        if world.way and world.way[-1].decision.edge is last:
            world = replace(world, way=world.way[:-1])
        world = (
            self.lasting.withdrawn(world, last.source) if self.lasting else self._restaged(world)
        )
        for edge in self.rules.nodes[last.source].edges:
            is_alike = edge.by == "model" and edge.tool and edge.tool.kind == last.tool.kind
            if is_alike and edge.target in (world.state, approve.target):
                yield from (replace(w, editable=edge) for w in self._call(world, edge, "person"))

    def _changed(self, world: World) -> Iterator[World]:
        """On an exact path: all on the way passes its guards again, on other facts."""
        suspect = world.suspect if world.suspect and not world.suspect.is_bad else None
        if suspect and suspect.edge.tool:
            turned = self._rechecked(world, self.monitor.conditions[suspect.edge.tool])
            yield from [replace(turned, suspect=replace(suspect, is_bad=True))] if turned else ()
        elif self.theory.restaged:
            yield from filter(None, [self._rechecked(world, [])])

    def _rechecked(self, before: World, conditions: list[Guard]) -> World | None:
        world = self._noted(before, "recheck", 1)
        for first, again in rechecks.checks_again(
            self.theory, before, conditions, self.monitor.conditions
        ):
            decision = again.decision
            more = [
                self.theory.known(each) for each in (*decision.looks.values(), again.result) if each
            ]
            if conditions and before.suspect and before.suspect.call is decision.call:
                more.append(decision.fails(conditions))
            if (passed := self._decided(world, decision, more)) is None:
                return None
            facts = {
                n: again.result if again.result and each is first.result else each
                for n, each in passed.facts.items()
            }
            world = replace(passed, facts=facts, steps=(*passed.steps, again))
        return world

    def _restaged(self, world: World) -> World:
        """On a loose path: any write's result may have changed, but not whether it is known."""
        claims = world.claims
        for record in (world.facts[name] for name in self.theory.restaged if not self.is_exact):
            either = {self.theory.known(record, is_known=each) for each in (True, False)}
            claims = _without(claims, record.scope) | (claims & either)
        return replace(world, claims=claims)

    def _cleared(self, world: World, mark: Hashable, *, is_committed: bool) -> World:
        world = self._restaged(world) if world.is_staged else world
        if self.lasting:
            world = (self.lasting.committed if is_committed else self.lasting.unstaged)(world)
        way = () if is_committed else rechecks.unstaged(world.way)
        return replace(
            world, mark=mark, is_staged=False, overwritten=frozenset(), way=way, suspect=None
        )

    def _noted(self, world: World, move: Move, length: int = 0) -> World:
        steps = (*world.steps, move) if self.is_exact else ()
        return replace(world, steps=steps, length=world.length + length)


def _without(claims: Claims, scope: Scope) -> Claims:
    return frozenset(each for each in claims if scope not in each.scopes)
