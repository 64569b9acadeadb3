"""Ordinary Pydantic classes as tools: each works from the model to the body, or is refused."""

import dataclasses
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Literal
from uuid import UUID

import jsonschema
import pydantic as p
import pytest
from pydantic import BaseModel, ConfigDict, Field, SecretBytes, SecretStr, create_model
from pydantic.alias_generators import to_camel

from stategate import (
    Agent,
    Approval,
    Bound,
    Db,
    DefinitionError,
    Fact,
    Graph,
    Read,
    Toolbox,
    Write,
    allow,
)
from stategate.gate import events as e
from stategate.graph.faults import rules_of
from stategate.graph.tools import info_of
from stategate.graph.values import call_from, call_json
from stategate.testing import Bench, call, in_order


class Colour(Enum):
    RED = "red"


class Level(IntEnum):
    LOW = 1


class Address(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, serialize_by_alias=True)
    post_code: str
    floor: int = 3
    since: date = None

    @p.computed_field
    def label(self) -> str:
        return self.post_code.upper()


class Tree(BaseModel):
    type: str
    default: list["Tree"] = []


@dataclasses.dataclass
class Point:
    x: Annotated[int, Field(alias="X")]


class Kinds(BaseModel):
    day: date
    at: datetime
    clock: time
    span: timedelta
    key: UUID
    blob: bytes
    tags: set[str]
    pair: tuple[int, Colour]
    level: Level
    colour: Colour
    price: Decimal
    url: p.HttpUrl
    host: IPv4Address
    path: Path
    days: dict[int, date]


class Prepared(Kinds):
    @p.model_validator(mode="before")
    @classmethod
    def _prepare(cls, fields):
        return fields


KINDS = {
    "day": "2030-01-02",
    "at": "2030-01-02T03:04:05+02:00",
    "clock": "03:04:00",
    "span": "PT90S",
    "key": str(UUID(int=7)),
    "blob": "é",
    "tags": ["b", "a"],
    "pair": [1, "red"],
    "level": 1,
    "colour": "red",
    "price": "1.5",
    "url": "https://example.com",
    "host": "192.0.2.1",
    "path": "a/b",
    "days": {"1": "2030-01-02"},
}


class Opening(Fact):
    user_id: str = Field("U-1", alias="userId")
    note: str | None = None

    @p.computed_field
    def greeting(self) -> str:
        return "Hello"


def graph_of(tool, when=()):
    class Once(Graph):
        input = Opening
        use = allow(tool, when=when, review=Approval(), final=True)

    return Once


def tool_with(kind, default=...):
    return create_model("Use", __base__=Write, x=(kind, default))


@pytest.fixture(scope="module")
def bench():
    made = Bench()
    yield made
    made.database.close()


def started(bench, tool, *tries):
    """The run, and each call that a guard or the body has got."""
    seen, tools = [], Toolbox()

    def notes(call: tool) -> bool:
        seen.append(call)
        return True

    @tools.body
    def use(call: tool, db: Db, opening: Opening) -> None:
        seen.append(call)

    agent = Agent(name="a", graph=graph_of(tool, notes), tools=tools, instructions="Go.")
    return bench.run(agent, Opening(), in_order(*(call("use", **each) for each in tries))), seen


@pytest.mark.parametrize(
    ("kind", "arguments", "expected"),
    [
        (Annotated[int, Field(alias="from")], {"from": 1}, 1),
        (Annotated[int, Field(validation_alias="a", serialization_alias="b")], {"a": 1}, 1),
        (Annotated[int, Field(validation_alias=p.AliasChoices("a", "b"))], {"a": 1}, 1),
        (list[Address], {"x": [{"postCode": "n1"}]}, [Address(postCode="n1")]),
        (Point, {"x": {"X": 1}}, Point(1)),
        (SecretStr | None, {"x": "hunter2"}, SecretStr("hunter2")),
        (list[SecretBytes], {"x": ["hunter2"]}, [SecretBytes(b"hunter2")]),
        (p.Secret[int], {"x": 4711}, p.Secret[int](4711)),
        (Annotated[int, Field(exclude=True)], {"x": 1}, 1),
        (Annotated[float, p.PlainSerializer(round)], {"x": 1.5}, 1.5),
        (Annotated[date, p.PlainSerializer(date.ctime)], {"x": "2030-01-02"}, date(2030, 1, 2)),
        (Annotated[date, p.BeforeValidator(str.strip)], {"x": " 2030-01-02"}, date(2030, 1, 2)),
        (Annotated[date, p.Strict()], {"x": "2030-01-02"}, date(2030, 1, 2)),
        (p.Base64Bytes, {"x": "AP8="}, b"\0\xff"),
        (p.Json[list[int]], {"x": "[1]"}, [1]),
        (int | Literal["all"] | Address, {"x": "all"}, "all"),
        (set[int] | str, {"x": "ba"}, "ba"),
        (Annotated[str, Field(pattern=r"^\p{L}+$")], {"x": "Zoë"}, "Zoë"),
        (
            Tree,
            {"x": {"type": "a", "default": [{"type": "b"}]}},
            Tree(type="a", default=[Tree(type="b")]),
        ),
        (Kinds, {"x": KINDS}, Kinds(**KINDS)),
        (Prepared, {"x": KINDS}, Prepared(**KINDS)),
    ],
)
def test_guards_and_the_body_get_what_the_schema_asked_for(bench, kind, arguments, expected):
    tool = tool_with(kind)
    jsonschema.validate(arguments, info_of(tool).parameters)
    run, seen = started(bench, tool, arguments)
    assert run.approve().result.outcome == "committed"
    assert len(seen) > 2
    assert all(each.x == expected for each in seen)


@pytest.mark.parametrize(
    ("kind", "default", "given", "expected"),
    [
        (int, 5, None, 5),
        (int | None, 5, None, None),
        (list[int], Field(default_factory=list), None, []),
        (Annotated[str, p.BeforeValidator(str.strip)], "a", None, "a"),
        (Address, ..., {"postCode": "n1", "floor": None}, Address(postCode="n1")),
    ],
)
def test_null_is_left_out_where_none_is_no_value(kind, default, given, expected):
    assert call_from(tool_with(kind, default), {"x": given}, aliases=True).x == expected


def test_a_set_is_written_alike_in_every_process():
    made = call_from(tool_with(set[str]), {"x": list("hgfedcba")})
    assert call_json(made) == {"x": list("abcdefgh")}


@pytest.mark.parametrize("kind", [SecretStr, SecretBytes])
def test_a_secret_type_is_sensitive(bench, kind):
    run, _ = started(bench, tool_with(kind), {"x": "hunter2"})
    assert run.status.pending
    assert "hunter2" not in run.status.model_dump_json()


@pytest.mark.parametrize(
    ("kind", "bad", "good"),
    [
        (int, None, 1),
        (Annotated[int, p.AfterValidator(lambda x: x // x * x)], 0, 1),
        (Decimal, "1e999999999", "1"),
        (Prepared, KINDS | {"day": 0}, KINDS),
        (Prepared, KINDS | {"level": "1"}, KINDS),
    ],
)
def test_a_bad_value_is_a_denial_that_can_be_corrected(bench, kind, bad, good):
    run, _ = started(bench, tool_with(kind), {"x": bad}, {"x": good})
    assert [each.cause for each in run.events if isinstance(each, e.Denied)] == ["arguments"]
    assert run.approve().result.outcome == "committed"


def test_a_bound_argument_cannot_be_set_by_its_alias(bench):
    tool = tool_with(Annotated[str, Field(alias="who"), Bound(Opening, "user_id")])
    assert info_of(tool).parameters["properties"] == {}
    run, seen = started(bench, tool, {"who": "U-2"}, {"x": "U-2"}, {})
    assert run.approve().result.outcome == "committed"
    assert {each.x for each in seen} == {"U-1"}


def test_a_default_does_not_stand_in_for_a_bound_field_without_a_value(bench):
    run, seen = started(bench, tool_with(Annotated[str, Bound(Opening, "note")], "all"), *[{}] * 3)
    assert (run.result.outcome, seen) == ("rejected", [])


def test_a_tool_that_contains_itself_shows_its_arguments():
    class Use(Write):
        parts: list["Use"]

    assert "$ref" not in info_of(Use).parameters
    assert list(info_of(Use).parameters["properties"]) == ["parts"]


@dataclasses.dataclass
class Login:
    password: SecretStr


@pytest.mark.parametrize(
    ("kind", "default", "fault"),
    [
        (Callable[[], int], ..., "no JSON schema"),
        (int, None, r"add \| None"),
        (int, Field(validation_alias=p.AliasPath("a", 0)), "use a nested model"),
        (Annotated[int, p.AfterValidator(lambda x: x * 100)], ..., "x changes"),
        (list[Annotated[str, p.AfterValidator("ID-".__add__)]], [], "accept its own result"),
        (Annotated[list[str], p.BeforeValidator(lambda x: x.split(","))], ..., "its own result"),
        (Login, ..., "cannot be masked"),
    ],
)
def test_a_tool_that_cannot_work_is_refused(kind, default, fault):
    with pytest.raises(DefinitionError, match=fault):
        rules_of(graph_of(tool_with(kind, default)))


@pytest.mark.parametrize("field", [(SecretStr, ...), (bool, Field(False, exclude=True))])
def test_a_fact_that_would_lose_a_field_is_refused(field):
    class Get(Read[create_model("Account", __base__=Fact, x=field)]):
        pass

    class Reads(Graph):
        get = allow(Get, final=True)

    with pytest.raises(DefinitionError, match="would lose 'x'"):
        rules_of(Reads)
