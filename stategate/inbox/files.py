"""A run's attachments, as its page lists them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from stategate.attachments.attachment import Attachment
from stategate.gate import events as e


@dataclass(frozen=True)
class File:
    attachment: Attachment
    name: str
    source: str
    is_stored: bool
    is_sensitive: bool
    is_withheld: bool  # from the model


def files_of(
    events: Sequence[e.Event], held: Mapping[str, str], secrets: Collection[str]
) -> list[File]:
    """Each once, the newest first."""
    found: dict[str, tuple[Attachment, str]] = {}
    withheld: set[str] = set()
    for event in events:
        if isinstance(event, e.Withheld):
            withheld.update(event.ids)
        elif isinstance(event, e.Started | e.Heard | e.Performed):
            source = event.tool if isinstance(event, e.Performed) else _SOURCES[event.kind]
            found |= {each.id: (each, source) for each in event.attachments or ()}
    return [
        File(
            each,
            held.get(each.id, ""),
            source,
            each.id in held,
            each.id in secrets,
            each.id in withheld,
        )
        for each, source in reversed(found.values())
    ]


_SOURCES = {"started": "the input", "heard": "the user"}
