"""The append-only, hash-chained record of every run."""

from stategate.journal.entries import VERSION, Entry, Head, body_hash, entry_hash
from stategate.journal.store import (
    append,
    chain,
    entries_of,
    event_at,
    events_of,
    events_of_kind,
    execution_at,
    find_run,
    line_to,
    recorded_step,
)
