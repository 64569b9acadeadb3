"""Tool signatures and facts: what a call looks like, with no word on how it is done."""

import inspect
import re
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import cache, cached_property
from types import NoneType
from typing import Any, ClassVar, Generic, Literal, TypeGuard

from pydantic import BaseModel, ConfigDict
from typing_extensions import TypeVar

from stategate.graph.markers import (
    Bound,
    Confidence,
    Origin,
    Value,
    fields_marked,
    leaves,
    marker,
    markers_of,
    models_in,
)
from stategate.graph.parameters import parameters_of, portable
from stategate.jsondata import Json

_NUMBERS = (int, float, Decimal)
Kind = Literal["read", "write", "effect", "answer"]


class Fact(BaseModel):
    """A run's input or a tool's result. A run knows the latest fact of each class."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True
    )
    ttl: ClassVar[timedelta | None] = None  # once older, it is read afresh for each decision
    read_once: ClassVar[bool] = False  # a second read would be another thing, as a dealt card is


R = TypeVar("R", bound=Fact | None, default=None)


class Tool(Fact):
    """A call. The class gives the name, the docstring the description, the fields the arguments."""

    __tool_name__: ClassVar[str | None] = None  # for a name that no class could have
    untrusted: ClassVar[bool] = False  # nothing in its result satisfies an origin rule
    hidden: ClassVar[bool] = False  # guards and code get its result, and the model does not
    reads_as: ClassVar[str | None] = None  # for people, as "Refund {amount} to {Order.customer}"
    done_as: ClassVar[str | None] = None  # what it is once it has happened, as "paid"


class Read(Tool, Generic[R]):
    """Changes nothing, and returns a fact."""


class Write(Tool, Generic[R]):
    """Stages changes to the user's tables. It may return a fact."""


class Effect(Tool, Generic[R]):
    """A call to the outside, made after the commit. It may return a fact."""

    idempotent: ClassVar[bool] = False  # the receiver honours the key, so it is safe to retry


class Answer(Tool):
    """Typed output. It has no body: its arguments become a fact and the run's output."""

    untrusted: ClassVar[bool] = True


KINDS: dict[type[Tool], Kind] = {Read: "read", Write: "write", Effect: "effect", Answer: "answer"}


@dataclass(frozen=True, eq=False)
class ToolInfo:
    """All that the gate needs to know of a tool, worked out once."""

    tool: type[Tool]
    name: str
    kind: Kind
    description: str
    declared: Json  # the JSON schema of the free arguments
    parameters: Json  # the same, as the model sees it
    result: type[Fact] | None
    free: tuple[str, ...]  # the arguments that the model chooses
    bound: dict[str, Bound]
    origins: dict[str, Origin]
    confidences: dict[str, Confidence]
    valued: tuple[str, ...]

    def value(self, call: Tool) -> Decimal:
        amounts = (leaf for name in self.valued for _, leaf, _ in leaves(getattr(call, name)))
        return sum((abs(Decimal(str(amount))) for amount in amounts), Decimal(0))

    def value_in(self, result: Fact | None) -> Decimal | None:
        """The amount that a write's body has worked out, if its result has one."""
        parts = leaves(result) if self.works_out_value else ()
        amounts = [x for _, x, markers in parts if Value in markers and isinstance(x, _NUMBERS)]
        return sum((abs(Decimal(str(each))) for each in amounts), Decimal(0)) or None

    @cached_property
    def works_out_value(self) -> bool:
        models = models_in(self.result) if self.kind == "write" and self.result else ()
        return any(fields_marked(each, Value) for each in models)

    @property
    def may_ask(self) -> bool:
        return bool(self.confidences) or any(o.otherwise == "ask" for o in self.origins.values())


def is_tool(candidate: object) -> bool:
    return isinstance(candidate, type) and issubclass(candidate, tuple(KINDS))


def is_staged_tool(candidate: object) -> TypeGuard[type[Tool]]:
    return isinstance(candidate, type) and issubclass(candidate, Write | Effect)


@cache
def info_of(tool: type[Tool]) -> ToolInfo:
    def marked(kind: type[Any]) -> dict[str, Any]:
        found = {name: marker(markers, kind) for name, markers in markers_of(tool).items()}
        return {name: each for name, each in found.items() if each is not None}

    bound = marked(Bound)
    declared = parameters_of(tool, bound)
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", tool.__name__)
    return ToolInfo(
        tool=tool,
        name=tool.__tool_name__ or words.lower(),
        kind=next(kind for base, kind in KINDS.items() if issubclass(tool, base)),
        description=inspect.cleandoc(tool.__doc__ or ""),
        declared=declared,
        parameters=portable(declared),
        result=_result_of(tool),
        free=tuple(name for name in tool.model_fields if name not in bound),
        bound=bound,
        origins=marked(Origin),
        confidences=marked(Confidence),
        valued=tuple(fields_marked(tool, Value)),
    )


def _result_of(tool: type[Tool]) -> type[Fact] | None:
    for base in tool.__mro__:
        generic = getattr(base, "__pydantic_generic_metadata__", {})
        if generic.get("origin") in (Read, Write, Effect):
            result = generic["args"][0]
            return result if isinstance(result, type) and result is not NoneType else None
    return None
