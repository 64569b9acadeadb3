"""The journal as JSON Lines or CSV, with secrets masked."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, TextIO

from sqlalchemy import Connection, select

from stategate.audit.explanation import run_named
from stategate.audit.reading import body_of, mask_of, with_rows
from stategate.journal import line_to
from stategate.journal.rows import AnyRow, Stored
from stategate.jsondata import Json
from stategate.masking import MASK, Mask
from stategate.storage.schema import runs
from stategate.text import UNSEEN

VERSION = 1
COLUMNS = (
    *("version", "run_id", "workflow_id", "agent", "seq", "at", "kind"),
    *("current", "hash", "parent", "body"),
)

_LEFT_OUT = ("kind", "secrets", "extra")  # a provider's `extra` is opaque, so it cannot be masked
_CODES = re.compile(rf"[\t\n]|{UNSEEN.pattern}")
# Some spreadsheets split at semicolons, quoted or not, so none may come before a formula.
_SPLIT = re.compile(r';(?=[\s"]*[-=+@])')
_NOT_TEXT = re.compile(r"\s*(?:[-=+@'].*|[-+\d\s.,:/%$()e]*\d[\s%)]*|true|false)", re.IGNORECASE)


def records(
    connection: Connection, names: Sequence[str] = (), since: datetime | None = None
) -> Iterator[Json]:
    """The entries of the named runs, or of all, run by run. It holds a few runs at a time."""
    r = runs.c
    chosen = select(r.id, r.workflow_id, r.agent, r.head).order_by(r.started_at, r.id)
    if names:
        chosen = chosen.where(r.id.in_([run_named(connection, name).id for name in names]))
    if since:
        chosen = chosen.where(r.started_at >= since)
    with connection.execute(chosen.execution_options(yield_per=500)) as found:
        for run, rows in with_rows(connection, found):
            yield from _of_run(run, rows)


def write_jsonl(entries: Iterable[Json], file: TextIO) -> int:
    count = 0
    for entry in entries:
        file.write(json.dumps(entry) + "\n")
        count += 1
    return count


def write_csv(entries: Iterable[Json], file: TextIO) -> int:
    writer, count = csv.writer(file), 0
    writer.writerow(COLUMNS)
    for entry in entries:
        writer.writerow(_cell(entry[column]) for column in COLUMNS)
        count += 1
    return count


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = _SPLIT.sub(_escape, _CODES.sub(_escape, text))
    return f"'{text}" if isinstance(value, str) and _NOT_TEXT.fullmatch(text) else text


def _escape(found: re.Match[str]) -> str:
    return f"\\u{ord(found[0]):04x}"


def _of_run(run: AnyRow, rows: Sequence[Stored]) -> Iterator[Json]:
    mask, current = mask_of(rows), {row.hash for row in line_to(run.head, rows, run.id)}
    bodies = {row.hash: body_of(row) for row in rows if row.body is not None}
    _mask_proposals(rows, bodies, mask)
    names = {"run_id": run.id, "workflow_id": mask(run.workflow_id), "agent": run.agent}
    for row in rows:
        body = bodies.get(row.hash)
        yield {
            "version": VERSION,
            **names,
            "seq": row.seq,
            "at": row.at.isoformat(),
            "kind": row.kind,
            "current": row.hash in current,
            "hash": row.hash,
            "parent": row.parent,
            "body": body and {k: mask(v) for k, v in body.items() if k not in _LEFT_OUT},
        }


def _mask_proposals(rows: Sequence[Stored], bodies: dict[str, Json], mask: Mask) -> None:
    """A model may spell a secret in any way, so go by the fields that the gate made of its call."""
    turns: dict[str, str | None] = {}
    judged: dict[tuple[Any, ...], Json] = {}
    for row in rows:
        turns[row.hash] = row.hash if row.kind == "proposed" else turns.get(row.parent)
        body = bodies.get(row.hash, {})
        if row.kind in ("allowed", "denied") and "arguments" in body:
            judged[turns[row.hash], body.get("call"), body.get("tool")] = body["arguments"]
    for row in (row for row in rows if row.kind == "proposed"):
        for call in bodies.get(row.hash, {}).get("calls", ()):
            valid = judged.get((row.hash, call["id"], call["tool"]), {})
            call["arguments"] = _arguments(call["arguments"], valid, mask)
            call.pop("extra", None)


def _arguments(written: str, valid: Json, mask: Mask) -> Json | str:
    """A field that was never validated is masked whole: nothing has said that it is no secret."""
    try:
        fields = json.loads(written or "{}")
    except (ValueError, RecursionError):
        return MASK
    if not isinstance(fields, dict):
        return MASK
    return {name: mask(valid.get(name, MASK)) for name in fields}
