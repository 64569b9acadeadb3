"""A marker has its effect wherever it stands, or its class is refused."""

from dataclasses import dataclass, make_dataclass
from typing import Annotated, NamedTuple, NewType

import pytest
from pydantic import BaseModel, create_model
from typing_extensions import TypeAliasType, TypedDict

from stategate import Attachment, Fact, Id, Sensitive, Untrusted, Value
from stategate.graph.markers import attachment_fields, marks, sensitive_fields
from stategate.graph.shapes import fact_faults

Secret = Annotated[str, Sensitive]
RECORDS = [
    lambda kind: make_dataclass("Card", [("number", kind)]),
    lambda kind: TypedDict("Card", {"number": kind}),
    lambda kind: NamedTuple("Card", [("number", kind)]),
]


class Holder(BaseModel):
    pin: Secret


@dataclass
class Plain:
    number: str


def fact_with(kind):
    return create_model("Found", __base__=Fact, card=(kind, ...))


@pytest.mark.parametrize("record", RECORDS)
def test_a_marker_in_a_record_is_refused(record):
    for kind in (Secret, list[Annotated[int, Untrusted]], record(Annotated[int, Value])):
        [fault] = fact_faults(fact_with(list[record(kind)]))
        assert "Card.number: make that class a BaseModel" in fault
    assert not list(fact_faults(fact_with(record(Id))))


@pytest.mark.parametrize("record", RECORDS)
def test_a_model_in_a_record_keeps_its_markers(record):
    fact = fact_with(record(Holder))
    assert marks(fact(card={"number": {"pin": "4821"}}))["secrets"] == ("4821",)
    assert sensitive_fields(fact) == attachment_fields(fact_with(record(Attachment))) == ("card",)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (TypeAliasType("Pin", Secret), "4821"),
        (list[NewType("Pin", Secret)], ["4821"]),
        (Annotated[Plain, Sensitive], {"number": "4821"}),
    ],
)
def test_a_secret_is_found_through_an_alias_and_in_a_marked_dataclass(kind, value):
    assert marks(fact_with(kind)(card=value))["secrets"] == ("4821",)
