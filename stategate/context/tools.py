"""Tools whose bodies come with Stategate. A graph offers them like any others, in chosen states.

All that they return is untrusted: it may repeat an outsider's text, or the model's own.
"""

from typing import Annotated, ClassVar

from pydantic import Field

from stategate.graph.tools import Fact, Read, Tool

Handle = Annotated[int, Field(ge=1, le=10**9)]
Offset = Annotated[int, Field(ge=0, le=10**9)]
Query = Annotated[str, Field(min_length=1, max_length=400)]
Text = Annotated[str, Field(min_length=1, max_length=1500)]


class Excerpt(Fact):
    offset: int
    text: str


class Excerpts(Fact):
    excerpts: tuple[Excerpt, ...]
    next_offset: int | None  # None at the end


class Saved(Fact):
    saved: bool


class Builtin(Tool):
    untrusted: ClassVar[bool] = True


class ReadResult(Builtin, Read[Excerpts]):
    """Read on in a result of which only a preview was shown."""

    handle: Handle
    offset: Offset = 0


class SearchResult(Builtin, Read[Excerpts]):
    """Find a text in a result of which only a preview was shown."""

    handle: Handle
    text: Query
    offset: Offset = 0


class ExpandSummary(Builtin, Read[Excerpts]):
    """Read the steps that a summary stands for."""

    id: Handle
    offset: Offset = 0


class WriteScratchpad(Builtin, Read[Saved]):
    """Replace your notes. They stay in view when earlier steps are summarised."""

    text: Text
