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


def require(
    connection: Connection, workflow_id: str, options: Options, files: Sequence[Attachment]
) -> None:
    """A subagent's input is a model's work, so it can name only the files of its caller."""
    if options.caller:
        attachments.require_held(connection, options.caller[0], files)
    else:
        attachments.require_uploaded(connection, workflow_id, files)


def keep(connection: Connection, step: Step) -> None:
    """In the transaction that writes the step's events."""
    run = step.run
    for event, at in step.events:
        if isinstance(event, e.Performed) and event.attachments:
            attachments.keep(connection, run.id, event.attachments, at)
        elif isinstance(event, e.Started | e.Heard) and event.attachments:
            caller = isinstance(event, e.Started) and Options.model_validate(event.options).caller
            if caller:
                attachments.copy(connection, caller[0], run.id, event.attachments)
            else:
                attachments.claim(connection, run.started.workflow_id, run.id, event.attachments)


async def contents_of(step: Step, files: Sequence[Attachment]) -> dict[str, tuple[str, bytes]]:
    """By id, the names and bytes of those that the run still has."""

    def load(connection: Connection) -> dict[str, tuple[str, bytes]]:
        held = attachments.held_by(connection, step.run.id)
        # The model might repeat a sensitive file's name, which nothing would mask.
        names = {file: name for file, name in held.items() if file not in step.run.secrets}
        found = {each.id: attachments.load(connection, step.run.id, each) for each in files}
        return {file: (names.get(file, ""), data) for file, data in found.items() if data}

    return await in_thread(step.database.read, load)


def may_be_to_blame(error: ModelError) -> bool:
    """Whether the same request might be taken without its files."""
    return bool(error.complaint or error.overflow or _TAKES_NONE.search(str(error)))
