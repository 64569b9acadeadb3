"""A form's fields as the update that they stand for. Each names what its page showed."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from stategate.errors import InputError
from stategate.jsondata import Json
from stategate.runtime.client import RunHandle
from stategate.text import MASK

Form = Mapping[str, str]
_BUDGETS = {"hops": int, "tokens": int, "cost": Decimal, "value": Decimal}


@dataclass(frozen=True)
class Field:
    """An argument to edit: a string as it is, anything else as JSON."""

    name: str
    kind: str
    shown: str

    @classmethod
    def of(cls, name: str, value: Any) -> "Field":
        if isinstance(value, str):
            return cls(name, "text", value)
        return cls(name, "json", json.dumps(value, ensure_ascii=False))


async def send(run: RunHandle, by: str, form: Form) -> None:
    subject, note = form.get("subject", ""), form.get("note", "").strip()
    match form.get("do"):
        case "approve":
            await run.approve(subject, by=by, note=note)
        case "reject":
            await run.reject(subject, by=by, note=note)
        case "send_back":
            if not note:
                raise InputError("write a note, so that the model knows what to change")
            await run.revise(subject, by=by, note=note)
        case "edit":
            await run.revise(
                subject, by=by, arguments=_edits(form), call=_number(form, "call", int) or None
            )
        case "resume":
            more = {name: _number(form, name, kind) for name, kind in _BUDGETS.items()}
            await run.resume(by=by, freeze=subject, **more)
        case "delivered" | "not_delivered" as outcome:
            is_delivered = outcome == "delivered"
            typed = {k[7:]: v for k, v in form.items() if k.startswith("result.") and is_delivered}
            result = {
                name: text if form.get(f"kind.{name}") == "text" else _parsed(name, text)
                for name, text in typed.items()
                if text
            }
            await run.reconcile(subject, by=by, delivered=is_delivered, result=result or None)
        case _:
            raise InputError("the form names no decision")


def _edits(form: Form) -> Json:
    """Only what was changed, so that the rest keeps its origin and no mask becomes a value."""
    edits = {}
    for key, text in form.items():
        kind, _, name = key.partition(".")
        if kind in ("text", "json") and text != form.get(f"was.{name}"):
            if MASK in text:
                raise InputError(f"{name} has a masked part; type the whole value")
            edits[name] = text if kind == "text" else _parsed(name, text)
    if not edits:
        raise InputError("nothing was changed")
    return edits


def _parsed(name: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f'{name} has to be JSON, such as 3, true or ["a", "b"]') from None


def _number(form: Form, name: str, kind: type[Any]) -> Any:
    try:
        return kind(form.get(name, "").strip() or 0)
    except (ValueError, ArithmeticError):
        raise InputError(f"{name} has to be a {'whole ' if kind is int else ''}number") from None
