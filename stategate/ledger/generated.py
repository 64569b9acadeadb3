"""Which values of a change set are made anew each time: serial keys, times, random defaults.

The write is run twice on the same rows, and what differs is generated. What would not differ so
soon is told by its value: the time on a slow clock, and a key that SQLite chose.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from datetime import UTC, datetime, timedelta
from typing import Any

from stategate.gate.changes import Change, paths_in
from stategate.ledger.capture import Clock, Shape

_SECOND, _MINUTE = timedelta(seconds=1), timedelta(minutes=1)
_ROUNDING = timedelta(milliseconds=1)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")


class Generated:
    """Marks the changes of one transaction, which began at `since`."""

    def __init__(self, clock: Clock, since: datetime) -> None:
        self._clock, self._since = clock, since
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
        return tuple(
            change.model_copy(update={"generated": tuple(self._paths(change, twin, shape))})
            if (shape := shapes.get(change.table))
            else change
            for change, twin in pairs
        )

    def may_follow_the_clock(self, changes: Sequence[Change]) -> bool:
        """Whether a value may be some minutes from now, which only a later second can show."""
        times = (_moment(value) for each in changes for _, value in paths_in(each.after))
        whole = (each for each in times if each and not each.microsecond and not self._is_now(each))
        began = self._since.replace(tzinfo=None) - _SECOND
        width = datetime.now(UTC) - self._since + _SECOND
        return any((each - began) % _MINUTE <= width for each in whole)

    def _paths(self, change: Change, twin: Mapping[str, Any], shape: Shape) -> Iterator[str]:
        for path, value in paths_in(change.key | change.after):
            other = twin.get(path, value)
            is_time = self._is_clock(value) and (
                isinstance(value, str) or _is_named_for_a_time(path, shape)
            )
            if other != value:
                # An amount that differs from one run to the next is nothing to take on trust.
                is_number = type(value) in (int, float) or path in shape.numbers
                is_amount = is_number and path not in shape.computed | shape.numbers - shape.amounts
                if not is_amount or (value, other) in self._twins or is_time:
                    yield path
            elif (
                is_time
                or self._is_new_key(path, value, shape)
                or (path in shape.computed and value in self._defaults())
            ):
                yield path

    def _is_new_key(self, path: str, value: Any, shape: Shape) -> bool:
        if type(value) is not int:
            return False
        if path in shape.references:
            return (shape.references[path], value) in self._keys
        return shape.key == (path,) and (shape.name, value) in self._keys

    def _is_clock(self, value: Any) -> bool:
        if type(value) in (int, float):
            began, now = self._since.timestamp() - 1, datetime.now(UTC).timestamp() + 1
            return bool(began <= value <= now or began * 1000 <= value <= now * 1000)
        moment = _moment(value)
        if moment is None:
            return False
        if moment.microsecond % 1000 == 0 and self._is_now(moment):
            return True
        # PostgreSQL's now() stands still in a transaction, and so does any interval from it.
        gaps = ((moment - each + _ROUNDING) % _MINUTE for each in self._clock.times)
        return bool(moment.microsecond) and any(gap <= 2 * _ROUNDING for gap in gaps)

    def _is_now(self, moment: datetime) -> bool:
        width = datetime.now(UTC) - self._since + _SECOND
        return any(-_SECOND <= moment - each <= width for each in self._starts())

    def _defaults(self) -> list[Any]:
        """Values that only a column's default shows to be generated: anyone may write a date."""
        days = [each.date().isoformat() for each in self._starts()]
        return [*days, *filter(None, [self._clock.transaction_id])]

    def _starts(self) -> list[datetime]:
        ours = (self._since, self._since.astimezone())
        return [*self._clock.times, *(each.replace(tzinfo=None) for each in ours)]


def _paired(changes: Sequence[Change], trial: Sequence[Change]) -> Iterator[tuple[Change, Change]]:
    """Each change with its like in the trial, or with itself."""

    def kind(change: Change) -> tuple[str, str, str]:
        return change.op, change.table, "" if change.op == "insert" else str(change.key)

    left = defaultdict(list)
    for each in reversed(trial):
        left[kind(each)].append(each)
    for each in changes:
        yield each, left[kind(each)].pop() if left[kind(each)] else each


def _is_named_for_a_time(path: str, shape: Shape) -> bool:
    """A count of seconds since 1970 could also be an amount."""
    return path in shape.computed or bool(re.search(r"(?i)(_at|_on|time|stamp|ts|ms|ed)$", path))


def _moment(value: Any) -> datetime | None:
    if not (isinstance(value, str) and _MOMENT.match(value)):
        return None
    try:
        moment = datetime.fromisoformat(value)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
