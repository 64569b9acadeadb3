"""A run's attachments: how they become its own, and how they reach its model."""

import re
from collections.abc import Sequence

from sqlalchemy import Connection

from stategate.attachments.attachment import Attachment
from stategate.engine.protocol import Options
from stategate.engine.step import Step
from stategate.gate import events as e
from stategate.models import ModelError
from stategate.storage import attachments
from stategate.storage.threads import in_thread

# llama.cpp says so with HTTP 500, and OpenRouter with 404.
_TAKES_NONE = re.compile(r"(image|file|pdf) input|support (image|file|pdf)|mmproj", re.IGNORECASE)


def source_of(options: Options) -> str:
    """A subagent's input is a model's work, so it can name only the files of its caller."""
    return options.caller[0] if options.caller else attachments.UPLOADS


def keep(connection: Connection, step: Step) -> None:
    """In the transaction that writes the step's events."""
    for event, at in step.events:
        if isinstance(event, e.Started) and event.attachments:
            source = source_of(Options.model_validate(event.options))
            attachments.copy(connection, source, step.run.id, event.attachments)
        elif isinstance(event, e.Heard) and event.attachments:
            attachments.copy(connection, attachments.UPLOADS, step.run.id, event.attachments)
        elif isinstance(event, e.Performed) and event.attachments:
            attachments.keep(connection, step.run.id, event.attachments, at)


async def contents_of(step: Step, files: Sequence[Attachment]) -> dict[str, bytes]:
    """By id, those that the run still has."""

    def load(connection: Connection) -> dict[str, bytes]:
        found = {each.id: attachments.load(connection, step.run.id, each) for each in files}
        return {name: data for name, data in found.items() if data}

    return await in_thread(step.database.read, load)


def may_be_to_blame(error: ModelError) -> bool:
    """Whether the same request might be taken without its files."""
    return bool(error.complaint or error.overflow or _TAKES_NONE.search(str(error)))
