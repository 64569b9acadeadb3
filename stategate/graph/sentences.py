"""A tool's `reads_as`: which values may stand in it."""

from collections.abc import Iterator, Mapping
from string import Formatter
from typing import Any, get_origin

from pydantic import BaseModel

from stategate.graph.markers import Confidence, Trusted, marker, markers_of
from stategate.graph.tools import Answer, Fact, ToolInfo, info_of, is_tool


def parts_of(template: str) -> list[tuple[str, str | None]]:
    """Each piece of plain text, and the name in the braces after it."""
    parts = list(Formatter().parse(template))
    if any(style or conversion for _, _, style, conversion in parts):
        raise ValueError("braces hold only a name")
    return [(text, name) for text, name, _, _ in parts]


def is_prose(info: ToolInfo, name: str) -> bool:
    """Whether the model may write what it likes in this argument."""
    markers = markers_of(info.tool).get(name, ())
    if bound := info.bound.get(name):
        source: Any = bound.fact
        return is_tool(source) and is_prose(info_of(source), bound.field)
    is_free_text = str in markers and Trusted not in markers
    is_nested = any(
        isinstance(each, type) and not get_origin(each) and issubclass(each, BaseModel | dict)
        for each in markers
    )
    is_open = is_free_text or is_nested or Any in markers or bool(marker(markers, Confidence))
    return is_open and name not in info.origins


def is_left_out(info: ToolInfo, name: str) -> bool:
    """Whether the model chooses this argument, and no sentence shows it."""
    template = info.tool.reads_as
    is_unnamed = bool(template) and name in info.free and f"{{{name}}}" not in str(template)
    return is_unnamed or is_prose(info, name)


def sentence_faults(info: ToolInfo, facts: Mapping[str, type[Fact]]) -> Iterator[str]:
    try:
        names = [name for _, name in parts_of(info.tool.reads_as or "") if name is not None]
    except ValueError as error:
        yield f"has a reads_as that cannot be read: {error}"
        return
    for name in names:
        fact, _, field = name.rpartition(".")
        owner = facts.get(fact) if fact else info.tool
        if owner is None or field not in owner.model_fields:
            yield f"reads as {{{name}}}, which is no argument, nor a Fact.field of the graph"
        elif (not fact or issubclass(owner, Answer)) and is_prose(info_of(owner), field):
            yield f"reads as {{{name}}}, the model's prose: make it an Id, or give it an Origin"
