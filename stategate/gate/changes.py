"""What a write does, as plain data."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self

from pydantic import Field

from stategate.jsondata import Json, Record

GENERATED = "(generated)"
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")


class Change(Record):
    """One operation on one row. All values are JSON.

    `by` says how far each number moves. `generated` names the values that are made anew each time
    that the write runs, such as a serial key: a column, or a path into one, as in "details/at".
    """

    op: Literal["insert", "set", "add", "delete"]
    table: str
    key: Json
    before: Json = Field(default_factory=dict)
    after: Json = Field(default_factory=dict)
    by: Json = Field(default_factory=dict)
    generated: tuple[str, ...] = Field(default=(), exclude_if=lambda paths: not paths)
    # When it was tried, in UTC. A generated time has to keep its distance from that.
    at: datetime | None = Field(default=None, exclude_if=lambda at: at is None)

    def essence(self) -> Json:
        """The part that a digest covers."""
        moving = {"before", "after"} if self.op == "add" else {"by"}
        return self.model_dump(exclude={*moving, "generated", "at"})

    def written(self) -> Self:
        """For a receipt, in which every value is the real one."""
        return self.model_copy(update={"generated": (), "at": None})

    def shown(self) -> Self:
        """For a person, who should not be shown a value that the commit will not write."""
        values = dict(paths_in(self.key | self.after))
        paths = {path: _stand_in(values.get(path), self.at) for path in self.generated}
        by = {name: each for name, each in self.by.items() if name not in paths}
        parts = {"key": _hiding(self.key, paths), "after": _hiding(self.after, paths), "by": by}
        return self.model_copy(update=parts | {"at": None})


def paths_in(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value in a row, by its path."""
    if not (isinstance(value, dict | list) and value):
        yield path, value
        return
    for name, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield from paths_in(each, _below(path, name))


def moment_of(value: Any) -> datetime | None:
    """The time that a value holds, in UTC if it has a zone."""
    if not (isinstance(value, str) and _MOMENT.match(value)):
        return None
    try:
        moment = datetime.fromisoformat(value)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None


def _stand_in(value: Any, at: datetime | None) -> str:
    moment = moment_of(value)
    minutes = round((moment - at) / timedelta(minutes=1)) if moment and at else 0
    # Without a zone, a few hours may be only that.
    if abs(minutes) <= (15 * 60 if minutes and not datetime.fromisoformat(value).tzinfo else 0):
        return GENERATED
    return f"(now {'+' if minutes > 0 else '-'} {timedelta(minutes=abs(minutes))})".replace(
        ", 0:00:00", ""
    )


def _hiding(value: Any, paths: Mapping[str, str], path: str = "") -> Any:
    if path in paths:
        return paths[path]
    if isinstance(value, dict):
        return {name: _hiding(each, paths, _below(path, name)) for name, each in value.items()}
    if isinstance(value, list):
        return [_hiding(each, paths, _below(path, n)) for n, each in enumerate(value)]
    return value


def _below(path: str, name: str | int) -> str:
    return f"{path}/{name}" if path else str(name)
