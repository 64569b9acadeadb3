"""What a model is shown of a pinned schema is valid, and the gate holds calls to the pin."""

import json
from types import SimpleNamespace
from typing import Annotated

import pytest
from jsonschema import Draft202012Validator

from stategate import Bound, DefinitionError, Fact, InputError
from stategate.gate.bindings import class_for
from stategate.graph.tools import info_of
from stategate.graph.values import call_from
from stategate.mcp import Pins
from stategate.mcp.connection import _tools
from stategate.mcp.pinfile import Pin, write_pins
from stategate.mcp.tools import arguments_of

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
BY_ID = {"properties": {"page-id": NUMBER}, "required": ["page-id"]}
BY_URL = {"properties": {"url": TEXT, "fresh": {"default": True}}, "required": ["url"]}


@pytest.fixture
def tool_for(tmp_path):
    def tool_for(schema):
        write_pins(tmp_path / "a.json", {"get": Pin(description="Get.", input_schema=schema)})
        return Pins(tmp_path / "a.json").effect("get")

    return tool_for


def offered(tool):
    schema = info_of(tool).parameters
    Draft202012Validator.check_schema(schema)
    assert schema["type"] == "object"
    assert not {"anyOf", "oneOf", "allOf", "$ref"} & schema.keys()
    return Draft202012Validator(schema)


def one(rules, **more):
    return {"properties": {"a": rules}, **more}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (one({"pattern": r"^[\p{L} ]+$"}), {"a": "Zoë 李"}, {"a": "R2"}),
        (one({"pattern": r"^(?!x)\P{L}\p{Script=Greek}$"}), {"a": "1λ"}, {"a": "1l"}),
        (one({"pattern": r"^(?<c>\u{1F600})\k<c>$"}), {"a": "😀😀"}, {"a": "😀"}),
        (one({"pattern": r"^(\w+\s?)*$"}), {"a": "a\xa0b"}, {"a": "Please refund it " * 9 + "!"}),
        (one({"pattern": r"^[\w-.]+\b[^\S&&]?$"}), {"a": "a-b.c "}, {"a": "é"}),
        (one({"pattern": r"^\<[x[\]\\b-]\S.$"}), {"a": "<\\ab"}, {"a": "<[a\r"}),
        (one({"type": "string", "format": "date", "default": ""}), {}, {"a": ""}),
        (one({"patternProperties": {r"^\p{L}$": NUMBER}}), {"a": {"é": 1}}, {"a": {"é": ""}}),
        ({"anyOf": [BY_ID, BY_URL]}, {"page_id": 1}, {}),
        ({"oneOf": [BY_ID, BY_URL]}, {"url": "u"}, {"page_id": 1, "url": "u"}),
        ({"allOf": [BY_ID, BY_URL]}, {"page_id": 1, "url": "u"}, {"url": "u"}),
        ({"$ref": "#/$defs/id", "$defs": {"id": BY_ID}}, {"page_id": 1}, {"page_id": "1"}),
        ({"oneOf": [one({"const": 1}), one({"const": 2})]}, {"a": 2}, {"a": 3}),
        (
            {"properties": {"from": TEXT, "to": {"$ref": "#/properties/from"}}},
            {"from_": "a", "to": "b"},
            {"to": 1},
        ),
        (
            {"properties": {"from": TEXT, "or": {"$ref": "#"}}},
            {"or_": {"from": "a"}},
            {"or_": {"from": 1}},
        ),
        (
            {"properties": {"from": TEXT, "to": TEXT}, "dependentRequired": {"to": ["from"]}},
            {"from_": "a", "to": "b"},
            {"to": "b"},
        ),
        (
            one({"items": [NUMBER]}, **{"$schema": "http://json-schema.org/draft-07/schema#"}),
            {"a": [1]},
            {"a": ["1"]},
        ),
    ],
)
def test_a_schema_is_usable(tool_for, schema, good, bad):
    tool = tool_for(schema)
    offered(tool).validate(good)
    assert list(arguments_of(call_from(tool, good)).values())[: len(good)] == list(good.values())
    with pytest.raises(InputError, match=r"satisfy|required|valid"):
        call_from(tool, bad)


def test_the_model_is_told_of_branches_by_the_names_that_it_sees(tool_for):
    tool = tool_for({"anyOf": [BY_ID, BY_URL]})
    assert info_of(tool).description == "Get.\n\nGive page_id, or url."
    assert arguments_of(call_from(tool, {"page_id": 1})) == {"page-id": 1}
    with pytest.raises(InputError, match=r"page_id.*, or .*url"):
        call_from(tool, {})


class Page(Fact):
    id: int


def test_a_bound_argument_leaves_no_trace_and_may_wait_for_its_value(tool_for):
    fields = {"id": NUMBER, "other": {"$ref": "#/properties/id"}}

    class Get(tool_for({"properties": fields, "dependentRequired": {"other": ["id"]}})):
        id: Annotated[int, Bound(Page, "id")]

    offered(Get).validate({"other": 1})
    assert "id" not in json.dumps(info_of(Get).parameters)
    assert call_from(class_for(Get, {"id": ("Page", "id")}), {"other": 1}).other == 1


def test_null_is_left_out_where_the_schema_does_not_take_it(tool_for):
    fields = {
        "order": {"enum": ["up", "down"], "default": "up"},
        "size": {"type": ["integer", "null"], "default": 5},
        "filter": {"type": "object", "properties": {"n": NUMBER | {"default": 1}}},
    }
    made = call_from(
        tool_for({"properties": fields}), {"order": None, "size": None, "filter": {"n": None}}
    )
    assert arguments_of(made) == {"order": "up", "size": None, "filter": {}}


@pytest.mark.parametrize(
    "schema", [one({"$ref": "#/$defs/gone"}), one({"pattern": r"\p{Nope}"}), {"$ref": "#"}]
)
def test_a_schema_that_would_break_on_a_call_is_refused(tool_for, schema):
    with pytest.raises(DefinitionError, match="input schema"):
        tool_for(schema)


async def test_an_empty_cursor_is_followed():
    async def list_tools(cursor):
        name, following = {None: ("a", ""), "": ("b", None)}[cursor]
        tool = SimpleNamespace(name=name, description="", input_schema={}, output_schema=None)
        return SimpleNamespace(tools=[tool], next_cursor=following)

    assert list(await _tools(SimpleNamespace(list_tools=list_tools))) == ["a", "b"]


def test_a_multiple_is_one_by_its_digits(tool_for):
    tool = tool_for(one({"type": "number", "multipleOf": 0.01}))
    assert arguments_of(call_from(tool, {"a": 19.99})) == {"a": 19.99}
    with pytest.raises(InputError, match="multipleOf"):
        call_from(tool, {"a": 19.991})
