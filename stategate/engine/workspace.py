"""A run's bodies at work in one transaction: its staged writes in order, and reads between them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import Connection

from stategate import ledger
from stategate.engine import bodies
from stategate.engine.step import Step
from stategate.errors import Refusal, StategateError
from stategate.gate import events as e
from stategate.gate.changes import Change
from stategate.gate.matching import is_identifier
from stategate.gate.refusals import denial_by
from stategate.gate.run import Passed, Way
from stategate.gate.way import renumbered, with_results
from stategate.graph.tools import Fact, ToolInfo
from stategate.jsondata import Json
from stategate.storage.borrowers import TimeLimit
from stategate.storage.lent import Lent

T = TypeVar("T")
_BEGIN = TimeLimit("the on_begin hook")


@dataclass(frozen=True)
class Outcome:
    fact: Fact | None
    changes: tuple[Change, ...] = ()


class NoLongerPossible(StategateError):
    """A write that was staged earlier is refused now."""

    def __init__(self, call: e.Allowed, refusal: Exception) -> None:
        self.denial = denial_by(call, refusal, "recheck")
        super().__init__(self.denial.reason)


class Workspace:
    """Get it from `opened` or `rehearse`."""

    def __init__(self, step: Step, transaction: ledger.Transaction) -> None:
        self.transaction, self._step = transaction, step
        self.results: list[tuple[Passed, Json | None]] = []  # of the writes so far
        self.changes: list[tuple[Change, ...]] = []
        self._former_keys: set[tuple[str, Any]] = set()  # that new rows had when they were proposed
        self._keys: set[tuple[str, Any]] = set()

    def read(self, tool: ToolInfo, arguments: Json, facts: bodies.Facts) -> Fact | None:
        return self.transaction.read(
            _work(self._step, tool, arguments, facts), _limit(self._step, tool)
        )

    def write(
        self,
        passed: Passed,
        arguments: Json,
        facts: bodies.Facts,
        place: int,
        *,
        is_last: bool = False,
        trial: Sequence[Change] = (),
    ) -> Outcome:
        """`place` is the number of calls that were staged before it."""
        step = self._step
        tool = bodies.tool_named(step, str(passed.call.tool))
        work = _work(step, tool, arguments, facts, passed.at)
        seed = f"{step.run.id}:{step.run.commits}:{place}"
        fact, changes = self.transaction.write(
            work, seed, _limit(step, tool), is_last=is_last, trial=trial
        )
        self._follow_keys(passed, bodies.recorded(fact), changes)
        self.changes.append(changes)
        return Outcome(fact, changes)

    def redo(self, staged: Way, *, is_whole: bool = False) -> None:
        """Make the staged writes again, unchecked. `is_whole` if no further write will follow."""
        writes = [(n, each) for n, each in enumerate(staged) if each.call.tool_kind == "write"]
        for place, passed in writes:
            try:
                tool = bodies.tool_named(self._step, str(passed.call.tool))
                arguments = renumbered(tool, passed.first.arguments, self.results)
                facts = with_results(passed.facts, self.results)
                self.write(
                    passed, arguments, facts, place, is_last=is_whole and place == writes[-1][0]
                )
            except (Refusal, ledger.Unaccountable) as refusal:
                raise NoLongerPossible(passed.call, refusal) from None

    def check_invariants(self) -> None:
        changes = [change for each in self.changes for change in each]
        ledger.check_invariants(self.transaction, self._step.agent.tools.invariants, changes)

    def _follow_keys(self, passed: Passed, result: Json | None, changes: Sequence[Change]) -> None:
        """A key that a write returned earlier may belong to somebody else's row by now."""
        for change in changes:
            shape = self.transaction.shapes.get(change.table)
            references = shape.references.items() if shape else ()
            named = [(table, change.after.get(column)) for column, table in references]
            named += [(change.table, key) for key in change.key.values() if change.op != "insert"]
            if stale := [
                each
                for each in named
                if type(each[1]) in (int, str) and each in self._former_keys - self._keys
            ]:
                raise Refusal(
                    f"it names the key {stale[0][1]}, which a new row of {stale[0][0]} had only "
                    "in a dry run. Bind that argument to the result of the write that makes the row"
                )
        new = {
            (each.table, key)
            for each in changes
            if each.op == "insert"
            for key in each.key.values()
            if type(key) in (int, str)
        }
        self._keys |= new
        if result is not None and passed.results:
            self.results.append((passed, result))
            for field in filter(is_identifier, result):
                former = passed.results[0].get(field)
                self._former_keys |= {(table, former) for table, key in new if key == result[field]}


@contextmanager
def opened(
    step: Step, connection: Lent, contention: ledger.Contention, *, commits: bool
) -> Iterator[Workspace]:
    with ledger.watched(connection, step.agent.tools.metadata, contention, commits=commits) as made:
        if step.agent.tools.begin:
            made.read(lambda handles: _begin(step, handles), _BEGIN)
        yield Workspace(step, made)


def rehearse(step: Step, work: Callable[[Workspace], T]) -> T:
    """In a transaction that is always rolled back."""
    contention = ledger.Contention()

    def rehearsal(connection: Lent) -> T:
        with opened(step, connection, contention, commits=False) as workspace:
            return work(workspace)

    return step.database.rehearse(rehearsal, step.deployment.timing.lock)


def read_alone(step: Step, tool: ToolInfo, arguments: Json) -> Fact | None:
    """With no write staged, a read needs neither a lock nor the right to write."""

    def read(connection: Lent) -> Fact | None:
        if step.agent.tools.begin:
            ledger.Handles(connection).lend(lambda handles: _begin(step, handles), _BEGIN)
        return ledger.Handles(connection).lend(
            _work(step, tool, arguments, step.run.facts), _limit(step, tool)
        )

    return step.database.read(read)


def _begin(step: Step, handles: ledger.Handles) -> None:
    if hook := step.agent.tools.begin:
        hook(handles.of(Connection), bodies.run_info(step))


def _limit(step: Step, tool: ToolInfo) -> TimeLimit:
    return bodies.body_for_call(step, tool).limit


def _work(
    step: Step, tool: ToolInfo, arguments: Json, facts: bodies.Facts, at: datetime | None = None
) -> Callable[[ledger.Handles], Fact | None]:
    def work(handles: ledger.Handles) -> Fact | None:
        with bodies.unfit_data_refused():
            call, body = bodies.typed_call(tool, arguments), bodies.body_for_call(step, tool)
            return bodies.checked(tool, bodies.call_inside(step, body, call, handles, facts, at=at))

    return work
