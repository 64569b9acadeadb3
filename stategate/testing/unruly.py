"""An unruly model and unruly people, set on an agent's real tool bodies and invariants."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from random import Random
from typing import Any

from structlog.testing import capture_logs

from stategate import journal
from stategate.agent.agent import Agent
from stategate.agent.approvers import Approver, Approvers
from stategate.agent.faults import with_subagents
from stategate.deploying import check_agent
from stategate.errors import InputError, import_extra
from stategate.gate import events as e
from stategate.gate.advance import advance
from stategate.gate.fold import fold
from stategate.gate.monitor import broken_promises
from stategate.gate.needs import Wait
from stategate.graph.faults import rules_of
from stategate.graph.rules import Rules
from stategate.graph.states import Approval
from stategate.graph.tools import Fact
from stategate.graph.values import fact_json
from stategate.jsondata import Json, validate
from stategate.testing.bench import Bench, BenchRun
from stategate.testing.moves import STAFF, STRANGER, TEMPERS, Reply, Signal, Sleep, Temper, Unruly
from stategate.testing.scripted import InProcessModel, Move, Turn, raw_call

Whim = tuple[Temper, Random]  # becomes a move once the run's state is known


@dataclass(frozen=True)
class Start:
    input: Json

    def __str__(self) -> str:
        return f"start: {json.dumps(self.input)}"


Played = Start | Reply | Signal | Sleep


class Counterexample(AssertionError):
    """What went wrong, and moves that lead to it. Without any one of them it does not happen."""

    def __init__(self, reason: str, moves: Sequence[str]) -> None:
        self.reason, self.moves = reason, list(moves)
        super().__init__("\n  ".join([reason, *moves]))


def unleash(
    agent: Agent,
    *inputs: Fact | Json,
    setup: Callable[[Bench], object] = lambda bench: None,
    check: Callable[[Bench], object] = lambda bench: None,
    tolerate: Collection[str] = (),
    examples: int = 100,
    moves: int = 30,
    seed: int = 0,
) -> Counter[str]:
    """Play runs on these inputs. Raise `Counterexample`, or count the events by their kind.

    Each example has a new bench, which `setup` fills. `check` asserts what has to hold after each
    run. `tolerate` names the invariants that may stop a commit.
    """
    hypothesis = import_extra("hypothesis", "testing")
    st = import_extra("hypothesis.strategies", "testing")
    rules = check_agent(agent)
    given = [fact_json(each) if isinstance(each, Fact) else each for each in inputs]
    if not given or examples < 1 or moves < 2:
        raise InputError("unleash needs an input for the agent, an example and two moves at least")
    for each in given:
        validate(rules.input, each)
    stage = _Stage(replace(agent, model=None, models={}), rules, given, setup, check, tolerate)
    seen: Counter[str] = Counter()
    found: list[_Game] = []

    def play(whims: list[Whim]) -> None:
        if not found:
            game = _Game(stage, list(whims)).play()
            seen.update(game.seen)
            found.extend([game] if game.fault else [])
        if found:
            raise _Found

    whim = st.tuples(st.sampled_from(TEMPERS), st.randoms(use_true_random=True))
    settings = hypothesis.settings(
        max_examples=examples,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    search = hypothesis.given(st.lists(whim, min_size=moves, max_size=moves))(play)
    with capture_logs():  # thousands of runs' lines would bury the counterexample
        with suppress(_Found):
            hypothesis.seed(seed)(settings(search))()
        game = _shrunk(found[0]) if found else None
    if game:
        raise Counterexample(game.reason, [str(move) for move in game.played]) from game.error
    return seen


def _shrunk(game: "_Game") -> "_Game":
    """Hypothesis would shrink the whims, and change each later move. This keeps the moves."""
    size = len(game.played) // 2 or 1
    while size:
        length, at = len(game.played), 0
        while at < len(game.played):
            trial = _Game(game.stage, [*game.played[:at], *game.played[at + size :]]).play()
            if trial.fault == game.fault:
                game = trial
            else:
                at += size
        size = size // 2 or int(len(game.played) < length)
    for at, move in enumerate(game.played):
        if isinstance(move, Reply) and len(move.calls) > 1:
            once = [*game.played[:at], Reply(move.calls[:1]), *game.played[at + 1 :]]
            trial = _Game(game.stage, [*once]).play()
            game = trial if trial.fault == game.fault and trial.played == once else game
    return game


class _Found(Exception):
    pass


@dataclass(frozen=True)
class _Stage:
    agent: Agent
    rules: Rules
    inputs: list[Json]
    setup: Callable[[Bench], object]
    check: Callable[[Bench], object]
    tolerate: Collection[str]


@dataclass
class _Game:
    """Runs, one after another, on one database. It skips a move that does not fit the moment."""

    stage: _Stage
    left: list[Whim | Played]
    played: list[Played] = field(default_factory=list)
    seen: Counter[str] = field(default_factory=Counter)
    fault: str = ""  # the same for each way to one bug
    reason: str = ""
    error: Exception | None = None

    def play(self) -> "_Game":
        self._unruly, self._is_spent = Unruly(self.stage.rules), False
        self._bench = Bench(approvers=_approvers(self.stage.rules))
        try:
            self._bench.database.migrate(self.stage.agent.tools.metadata)
            self.stage.setup(self._bench)
            while not self.fault and isinstance(start := self._next(Start, self._start), Start):
                self._play_run(start)
        finally:
            self._bench.database.close()
        return self

    def _play_run(self, start: Start) -> None:
        self._run = run = BenchRun(self._bench, self.stage.agent, InProcessModel(self._script))
        try:
            run.order("start", {"input": json.dumps(start.input), "workflow_id": run.id})
            while run.status.is_waiting and self._answer():
                pass
        except Exception as error:
            if not self._is_spent:
                return self._fail(f"the run raised {type(error).__name__}", error)
        self._judge()

    def _judge(self) -> None:
        entries = self._entries()
        self.seen.update(event.kind for event, _ in entries)
        for broken in broken_promises(self.stage.rules, entries):
            return self._fail(f"the promise {broken.promise} is broken", broken.reason)
        ended = fold(entries).ended
        invariants = {each.__name__ for each in self.stage.agent.tools.invariants}
        if ended and ended.rule in invariants.difference(self.stage.tolerate):
            return self._fail(f"only the invariant {ended.rule} stopped a commit", ended.reason)
        try:
            self.stage.check(self._bench)
        except AssertionError as error:
            self._fail("the check failed", error)

    def _fail(self, fault: str, cause: Exception | str) -> None:
        self.fault, self.reason = fault, f"{fault}: {cause}".removesuffix(": ")
        self.error = cause if isinstance(cause, Exception) else None

    def _start(self, temper: Temper, random: Random) -> Start:
        return Start(random.choice(self.stage.inputs))

    def _script(self, turn: Turn) -> Move:
        graphs = (rules_of(each.graph) for each in with_subagents([self.stage.agent]))
        tools = {name: tool for rules in graphs for name, tool in rules.tools.items()}
        run, offered = fold(self._entries()), [tools[name] for name in turn.tools]
        reply = self._next(Reply, lambda *whim: self._unruly.reply(run, offered, *whim))
        if not isinstance(reply, Reply):
            self._is_spent = True
            raise LookupError("no move is left")
        return [raw_call(*each) for each in reply.calls] or reply.text

    def _answer(self) -> bool:
        run = fold(self._entries())
        if not isinstance(wait := advance(self.stage.rules, run), Wait):
            return False
        move = self._next(Signal | Sleep, lambda _, random: self._unruly.answer(run, wait, random))
        if isinstance(move, Sleep):
            self._run.sleep(move.time)
        elif isinstance(move, Signal):
            with suppress(InputError):  # a refusal
                self._run.signal(move.name, **move.addressed(wait))
        return move is not None

    def _next(self, kind: Any, make: Callable[[Temper, Random], Played]) -> Played | None:
        self._is_spent = False
        while self.left and (kind is Start or not isinstance(self.left[0], Start)):
            move = self.left.pop(0)
            if isinstance(made := make(*move) if isinstance(move, tuple) else move, kind):
                self.played.append(made)
                return self.played[-1]
        return None

    def _entries(self) -> list[tuple[e.Event, datetime]]:
        entries = self._bench.database.read(lambda c: journal.entries_of(c, self._run.id))
        return [(entry.event, entry.at) for entry in entries if entry.event]


def _approvers(rules: Rules) -> Approvers | None:
    states = (node.state for node in rules.nodes.values() if isinstance(node.state, Approval))
    roles = frozenset(role for state in states for role in state.roles)
    staff = dict.fromkeys(STAFF, Approver(roles=roles))
    return Approvers(staff | {STRANGER: Approver()}) if roles else None
