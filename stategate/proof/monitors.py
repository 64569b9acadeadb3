"""Each promise as a small automaton that follows a path. This mirrors `gate.promises`."""

from collections.abc import Hashable
from enum import Enum
from typing import Any

from stategate.graph import promises as p
from stategate.graph.guards import Guard
from stategate.graph.rules import Rules
from stategate.graph.states import Tools, listed
from stategate.graph.tools import ToolInfo


class Final(Enum):
    BROKEN = "broken"
    KEPT = "kept"  # whatever follows


class Monitor:
    """Its state is a mark, which each method returns anew. This one watches for nothing."""

    start: Hashable = None

    def __init__(self) -> None:
        self.conditions: dict[ToolInfo, list[Guard]] = {}  # that a committed call has to meet

    def happened(self, mark: Any, happening: ToolInfo | str | None) -> Hashable:
        """A call was allowed, a state was entered, or (None) what is staged was committed."""
        same: Hashable = mark
        return same

    def dropped(self, mark: Any, tool: ToolInfo | None = None) -> Hashable:
        """One staged call of this tool is dropped, or all that is staged."""
        same: Hashable = mark
        return same

    def excuses(self, *, by_user: bool) -> bool:
        """Whether an approval lets a call commit that does not meet the conditions."""
        return False


def monitor_of(rules: Rules, promise: p.Promise) -> Monitor:
    match promise:
        case p.Never():
            return _Order(promise)
        case p.NeverOffered():
            return _Offers(rules, promise)
        case p.AtMost():
            return _Count(promise)
        case p.Always() | p.Reviewed():
            return _Calls(rules, promise)
    raise TypeError(f"{promise!r} is not a promise")


def staged_tools(rules: Rules, tools: Tools) -> list[ToolInfo]:
    return [s for s in rules.infos if s.kind in ("write", "effect") and p.covers(tools, s)]


class _Order(Monitor):
    """The mark holds what has yet to happen."""

    def __init__(self, promise: p.Never) -> None:
        super().__init__()
        self.what, self.before = promise.what, listed(promise.before)
        self.start = frozenset(range(len(self.before)))

    def happened(self, mark: Any, happening: ToolInfo | str | None) -> Hashable:
        if p.covers(self.what, happening):
            return Final.BROKEN
        left = frozenset(n for n in mark if not p.covers(self.before[n], happening))
        return Final.KEPT if mark and not left else left


class _Offers(Monitor):
    def __init__(self, rules: Rules, promise: p.NeverOffered) -> None:
        super().__init__()
        self.offering = {
            edge.source
            for edge in rules.edges
            if edge.by == "model" and edge.tool and p.covers(promise.tools, edge.tool)
            if p.covers(promise.during, edge.source)
        }

    def happened(self, mark: Any, happening: ToolInfo | str | None) -> Hashable:
        if not self.offering:
            return Final.KEPT
        return Final.BROKEN if happening in self.offering else None


class _Count(Monitor):
    """The mark counts the committed calls and the staged ones."""

    start = (0, 0)

    def __init__(self, promise: p.AtMost) -> None:
        super().__init__()
        self.promise = promise

    def happened(self, mark: Any, happening: ToolInfo | str | None) -> Hashable:
        committed, staged = mark
        if happening is None:
            total = committed + staged
            return Final.BROKEN if total > self.promise.calls else (total, 0)
        # Two too many is as far as it has to count, since an edit takes back only the last.
        return committed, min(staged + self._counts(happening), self.promise.calls + 2 - committed)

    def dropped(self, mark: Any, tool: ToolInfo | None = None) -> Hashable:
        return mark[0], mark[1] - self._counts(tool) if tool else 0

    def _counts(self, happening: ToolInfo | str) -> bool:
        is_staged = isinstance(happening, ToolInfo) and happening.kind in ("write", "effect")
        return is_staged and p.covers(self.promise.tools, happening)


class _Calls(Monitor):
    def __init__(self, rules: Rules, promise: p.Always | p.Reviewed) -> None:
        self.promise = promise
        tools = staged_tools(rules, promise.tools)
        self.conditions = {tool: p.conditions(promise, tool) for tool in tools}

    def excuses(self, *, by_user: bool) -> bool:
        return isinstance(self.promise, p.Confirmed if by_user else p.Reviewed)
