"""Tools that use memory. Their bodies come with Stategate, and all they return is untrusted."""

from typing import Annotated

from pydantic import Field

from stategate.context.tools import Builtin, Query, Saved, Text
from stategate.graph.tools import Fact, Read

Name = Annotated[str, Field(min_length=1, max_length=100)]


class Finding(Fact):
    source: str
    text: str


class Findings(Fact):
    findings: tuple[Finding, ...]


class SummariseAndStore(Builtin, Read[Saved]):
    """Put your summary in place of the earlier steps, and keep it for later runs."""

    summary: Text


class SearchMemory(Builtin, Read[Findings]):
    """Search what is remembered of this user, and the knowledge base."""

    query: Query


class WriteEntity(Builtin, Read[Saved]):
    """Remember a fact about the user (the subject "user"), a person or a thing."""

    subject: Name
    attribute: Name
    value: Query


class SearchWeb(Builtin, Read[Findings]):
    """Search the web."""

    query: Query
