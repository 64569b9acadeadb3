"""Which values of a change set are made anew each time: serial keys, times, random defaults.

The write is run twice on the same rows, and what differs is generated. What would not differ within
one transaction is told by its value: the time, the transaction's id, and a key that SQLite chose.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from datetime import UTC, datetime, timedelta
from typing import Any

from stategate.gate.changes import Change, moment_of, paths_in
from stategate.ledger.capture import Clock, Shape

_SECOND, _MILLISECOND = timedelta(seconds=1), timedelta(milliseconds=1)
_EPOCH = datetime(1970, 1, 1)
# A number that happens to equal the time, or the connection's port, could also be an amount.
_NAMED_FOR_A_TIME = re.compile(r"(?i)(_at|_on|time|stamp|ts|ms|ed|exp|expires|epoch)$")
_NAMED_FOR_THE_SESSION = re.compile(r"(?i)tx|xid|xact|transaction|pid|port|addr|ip\b")


class Generated:
    """Marks the changes of one transaction, which began at `since`."""

    def __init__(self, clock: Clock, since: datetime) -> None:
        self._clock, self._since = clock, since.replace(tzinfo=None)
        self._starts = [*clock.times, self._since, since.astimezone().replace(tzinfo=None)]
        self._keys: set[tuple[str, Any]] = set()  # each table's new keys, in the calls so far
        self._twins: set[tuple[Any, Any]] = set()  # each as it is, and as it was in the trial

    def marked(
        self,
        changes: Sequence[Change],
        trial: Sequence[Change],
        shapes: Mapping[str, Shape],
        numbered: Set[tuple[str, Any]],
    ) -> tuple[Change, ...]:
        pairs = [(each, dict(paths_in(twin.after))) for each, twin in _paired(changes, trial)]
        self._keys |= numbered
        for change, twin in pairs:
            for name, value in change.key.items() if change.op == "insert" else ():
                if twin.get(name, value) != value:
                    self._twins.add((value, twin[name]))
        return tuple(self._marked(change, twin, shapes.get(change.table)) for change, twin in pairs)

    def may_follow_the_clock(self, changes: Sequence[Change]) -> bool:
        """Whether a time in whole seconds may be some way from now: only a later second shows."""
        values = (each for change in changes for each in paths_in(change.after))
        times = (moment_of(value) or _counted(path, value) for path, value in values)
        whole = (each for each in times if each and not each.microsecond and not self._is_now(each))
        gaps = ((each - self._since + _SECOND) % timedelta(seconds=30) for each in whole)
        return any(gap <= self._age() + _SECOND for gap in gaps)

    def _marked(self, change: Change, twin: Mapping[str, Any], shape: Shape | None) -> Change:
        values = dict(paths_in(change.key | change.after))
        paths = tuple(
            path
            for path, value in (values.items() if shape else ())
            if shape and self._is_generated(path, value, twin.get(path, value), shape)
        )
        has_time = any(map(moment_of, values.values()))
        return change.model_copy(
            update={"generated": paths, "at": self._since if has_time else None}
        )

    def _is_generated(self, path: str, value: Any, twin: Any, shape: Shape) -> bool:
        if twin == value:
            is_new_key = type(value) is int and (self._keyed_by(path, shape), value) in self._keys
            return is_new_key or self._is_clock(path, value, shape)
        if type(value) not in (int, float) and path not in shape.numbers:
            return True
        # An amount that differs from one run to the next is nothing to take on trust.
        is_key = path in shape.computed | (shape.numbers - shape.amounts)
        then, now = _counted(path, twin), _counted(path, value)
        has_ticked = then and now and timedelta(0) < now - then <= self._age() + _SECOND
        return bool(is_key or (value, twin) in self._twins or has_ticked)

    def _keyed_by(self, path: str, shape: Shape) -> str | None:
        return shape.references.get(path) or (shape.name if shape.key == (path,) else None)

    def _is_clock(self, path: str, value: Any, shape: Shape) -> bool:
        is_default = path in shape.computed
        if is_default and value in (each.date().isoformat() for each in self._starts):
            return True
        if str(value) in self._clock.session and (
            is_default or _NAMED_FOR_THE_SESSION.search(path)
        ):
            return True
        moment = moment_of(value) or _counted("time" if is_default else path, value)
        if moment and moment.microsecond % 1000 == 0 and self._is_now(moment):
            return True
        return any(_follows(now, value, moment) for now in self._clock.times[:1])

    def _is_now(self, moment: datetime) -> bool:
        return any(-_SECOND <= moment - each <= self._age() + _SECOND for each in self._starts)

    def _age(self) -> timedelta:
        return datetime.now(UTC).replace(tzinfo=None) - self._since


def _follows(now: datetime, value: Any, moment: datetime | None) -> bool:
    """PostgreSQL's now() stands still in a transaction. Its microseconds give it away anywhere."""
    fraction = f".{now.microsecond:06}".rstrip("0")
    if fraction[4:] and fraction in str(value):
        return True
    if moment is None or moment.microsecond % 1000:
        return False
    # In a column that rounds, and some minutes or hours from now.
    precision, period = (_MILLISECOND, 60) if moment.microsecond else (_SECOND, 3600)
    is_appointment = not (moment.microsecond or moment.second or moment.minute % 5)
    return not is_appointment and (moment - now + precision) % (period * _SECOND) <= 2 * precision


def _counted(path: str, value: Any) -> datetime | None:
    """A time as seconds or milliseconds since 1970."""
    if type(value) in (int, float) and 10**9 <= value < 10**13 and _NAMED_FOR_A_TIME.search(path):
        return _EPOCH + float(value) * (_SECOND if value < 10**10 else _MILLISECOND)
    return None


def _paired(changes: Sequence[Change], trial: Sequence[Change]) -> Iterator[tuple[Change, Change]]:
    """Each change with its like in the trial, or with itself."""

    def kind(change: Change) -> tuple[str, str, str]:
        return change.op, change.table, "" if change.op == "insert" else str(change.key)

    left = defaultdict(list)
    for each in reversed(trial):
        left[kind(each)].append(each)
    for each in changes:
        yield each, left[kind(each)].pop() if left[kind(each)] else each
