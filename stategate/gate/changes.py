"""What a write does, as plain data."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

Json = dict[str, Any]
GENERATED = "(generated)"


class Record(BaseModel):
    """A stored value: immutable, and closed to unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Change(Record):
    """One operation on one row. All values are JSON.

    `by` says how far each number moves. `generated` names the values that are made anew each time
    that the write runs, such as a serial key: a column, or a path into one, as in "details/at".
    """

    op: Literal["insert", "set", "add", "delete"]
    table: str
    key: Json
    before: Json = {}
    after: Json = {}
    by: Json = {}
    generated: tuple[str, ...] = Field(default=(), exclude_if=lambda paths: not paths)

    def essence(self) -> Json:
        """The part that a digest covers."""
        moving = {"before", "after"} if self.op == "add" else {"by"}
        return self.model_dump(exclude={*moving, "generated"})

    def written(self) -> Self:
        """For a receipt, in which every value is the real one."""
        return self.model_copy(update={"generated": ()}) if self.generated else self

    def shown(self) -> Self:
        """For a person, who should not be shown a value that the commit will not write."""
        if not self.generated:
            return self
        paths = set(self.generated)
        by = {name: each for name, each in self.by.items() if name not in paths}
        parts = {"key": _hiding(self.key, paths), "after": _hiding(self.after, paths), "by": by}
        return self.model_copy(update=parts)


def paths_in(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value in a row, by its path."""
    if not (isinstance(value, dict | list) and value):
        yield path, value
        return
    for name, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield from paths_in(each, _below(path, name))


def _hiding(value: Any, paths: set[str], path: str = "") -> Any:
    if path in paths:
        return GENERATED
    if isinstance(value, dict):
        return {name: _hiding(each, paths, _below(path, name)) for name, each in value.items()}
    if isinstance(value, list):
        return [_hiding(each, paths, _below(path, n)) for n, each in enumerate(value)]
    return value


def _below(path: str, name: str | int) -> str:
    return f"{path}/{name}" if path else str(name)
