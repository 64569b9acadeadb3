"""Whether what a commit would do now is what a request showed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from datetime import timedelta
from decimal import Decimal
from typing import Any

from stategate.gate.changes import Change, moment_of, paths_in
from stategate.gate.run import Passed, Request, Run
from stategate.gate.wording import change_in_words
from stategate.jsondata import canonical
from stategate.text import clip

_Renamed = set[tuple[str, str]]  # each generated key as it was shown, and as it is now
_WORD = re.compile(r"(\d+|[^\W\d]+)")
_CLOCK_SLACK = timedelta(hours=1, minutes=2)  # a day is an hour longer once a year


def difference(request: Request, run: Run) -> str | None:
    """How what is staged now differs from the request, in words. None if it does not."""
    if not (request.shown and run.staged):
        return None if request.asked.digest == run.digest else "the answer is another"
    if list(map(id, request.shown)) == list(map(id, run.staged)):
        return None
    then, now = _changes(request.shown), _changes(run.staged)
    places = _Places(then)
    missing, extra = places.surplus(then, now), places.surplus(now, then)
    if extra or missing:
        verb, rows = ("now also", extra) if extra else ("no longer", missing)
        more = f", and {len(rows) - 1} more" if rows[1:] else ""
        return clip(f"it would {verb} {change_in_words(rows[0].shown())}", 400) + more
    pairs = list(zip(places.ordered(then), places.ordered(now), strict=True))
    renamed = {
        (str(value), str(new.key.get(name)))
        for old, new in pairs
        for name, value in old.key.items()
        if old.op == "insert" and name in old.generated
    }
    copies = {each for old, new in pairs for each in _moved_values(old, new)}
    for old, new in pairs:
        if not (_is_alike(old, new, renamed, copies) and _keeps_its_times(old, new)):
            words = (clip(change_in_words(each.shown()), 300) for each in (new, old))
            return "it would now {}, and not {}".format(*words)
    return _other_effect(request.shown, run.staged, renamed)


def is_identifier(name: str) -> bool:
    """Whether a field is named as one that holds a key: `id`, `order_id`, `rowId`."""
    return bool(re.search(r"(?i:(\b|_)(id|pk|key|ref)s?)$|[a-z]Id$", name))


class _Places:
    """Tells rows apart by all of their keys that is not generated."""

    def __init__(self, shown: Iterable[Change]) -> None:
        self._generated: dict[str, set[str]] = defaultdict(set)
        for each in shown:
            self._generated[each.table].update(each.generated)

    def surplus(self, changes: Sequence[Change], others: Sequence[Change]) -> list[Change]:
        left, found = Counter(map(self._row, others)), []
        for each in changes:
            left[row := self._row(each)] -= 1
            found += [each] if left[row] < 0 else []
        return found

    def ordered(self, changes: Sequence[Change]) -> list[Change]:
        def place(each: Change) -> tuple[str, str]:
            is_nameless = not each.key or self._generated[each.table] & each.key.keys()
            content = self._fixed(each, each.before | each.after) if is_nameless else ""
            return self._row(each), content

        return sorted(changes, key=place)

    def _row(self, change: Change) -> str:
        return f"{change.op} {change.table} {self._fixed(change, change.key)}"

    def _fixed(self, change: Change, values: Any) -> str:
        skipped = self._generated[change.table]
        return canonical({path: each for path, each in paths_in(values) if path not in skipped})


def _changes(staged: Iterable[Passed]) -> list[Change]:
    return [change for each in staged for change in each.changes]


def _moved_values(old: Change, new: Change) -> Iterator[tuple[Any, Any]]:
    """A row's numbers and timestamps, as shown and as they are. An audit row may hold copies."""
    for name in (*old.by, *old.generated) if old.op in ("set", "add") else ():
        for then, now in ((old.before, new.before), (old.after, new.after)):
            yield _plain(then.get(name)), _plain(now.get(name))


def _plain(value: Any) -> Any:
    """The same for a number or a time, however it is written."""
    try:
        return moment_of(value) or Decimal(str(value))
    except ArithmeticError:
        return str(value)


def _keeps_its_times(old: Change, new: Change) -> bool:
    """A due date in three days may move with the clock, but not to three years."""
    then, now = dict(paths_in(old.after)), dict(paths_in(new.after))
    for path in old.generated:
        shown, found = moment_of(then.get(path)), moment_of(now.get(path))
        if not shown or shown == found or path not in now:
            continue
        if (
            not (found and old.at and new.at)
            or abs(found - shown - (new.at - old.at)) > _CLOCK_SLACK
        ):
            return False
    return True


def _is_alike(old: Change, new: Change, renamed: _Renamed, copies: Set[tuple[Any, Any]]) -> bool:
    if old.op == "delete":
        gone = {name: new.before.get(name) for name in old.before}
        return _holds_alike(old.before, gone, old.generated, renamed)
    # A timestamp that is set to the second it already holds shows as no change.
    unshown = new.after.keys() - old.after.keys() - set(new.generated)
    if any(old.op != "insert" or new.after[name] is not None for name in unshown):
        return False
    relative = old.by.keys() - set(old.generated)
    if any(new.by.get(name) != old.by[name] for name in relative):
        return False
    for then, now in ((old.key, new.key), (old.before, new.before), (old.after, new.after)):
        names = then.keys() - relative
        names -= set(old.generated) if then is old.before else set(old.generated) - now.keys()
        wanted, found = ({name: row.get(name) for name in names} for row in (then, now))
        if not _holds_alike(
            wanted, found, old.generated, renamed, copies if old.op == "insert" else set()
        ):
            return False
    return True


def _holds_alike(
    then: Any,
    now: Any,
    generated: Sequence[str],
    renamed: _Renamed,
    copies: Set[tuple[Any, Any]] = frozenset(),
) -> bool:
    old, new = dict(paths_in(then)), dict(paths_in(now))
    if old.keys() != new.keys():
        return False
    for path, value in old.items():
        if path in generated:
            # What referred to a new row has to refer to that row still, whatever its key is now.
            pair = str(value), str(new[path])
            if pair not in renamed and is_identifier(path) and pair[0] in dict(renamed):
                return False
        elif value != new[path]:
            is_copy = (_plain(value), _plain(new[path])) in copies
            if not (is_copy or _is_renamed(path, value, new[path], renamed)):
                return False
    return True


def _is_renamed(path: str, old: Any, new: Any, renamed: _Renamed) -> bool:
    """As "order 17 was placed" is to "order 19 was placed"."""
    if (str(old), str(new)) in renamed:
        return isinstance(old, str) or is_identifier(path)
    if not (isinstance(old, str) and isinstance(new, str)):
        return False
    then, now = _WORD.split(old), _WORD.split(new)
    words = zip(then, now, strict=False)
    is_text = any(each.isalpha() for each in then)  # "17.00" is an amount
    return is_text and len(then) == len(now) and all(a == b or (a, b) in renamed for a, b in words)


def _other_effect(shown: Sequence[Passed], now: Sequence[Passed], renamed: _Renamed) -> str | None:
    then, calls = ([p.call for p in each if p.call.tool_kind == "effect"] for each in (shown, now))
    if [each.tool for each in then] != [each.tool for each in calls]:
        return "its effects are others"
    for old, new in zip(then, calls, strict=True):
        values = ((each, new.arguments.get(name)) for name, each in old.arguments.items())
        is_same = all(a == b or (str(a), str(b)) in renamed for a, b in values)
        if not is_same or old.arguments.keys() != new.arguments.keys():
            return f"{new.tool} would be sent with other arguments"
    return None
