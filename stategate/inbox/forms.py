"""A form's fields as the update that they stand for. Each names what its page showed."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from stategate.errors import InputError
from stategate.masking import MASK
from stategate.runtime.client import RunHandle

Form = Mapping[str, str]
_FIELD = re.compile(r"(text|amount|json)\.([1-9][0-9]{0,3})\.(.+)")
_AMOUNT = re.compile(r"-?[0-9]+\.[0-9]{2}")
_THOUSANDS = re.compile(r"(?<=[0-9]),(?=[0-9]{3}(?:,[0-9]{3})*\.[0-9]{2}$)")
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
            return cls(name, "amount" if _AMOUNT.fullmatch(value) else "text", value)
        return cls(name, "json", json.dumps(value, ensure_ascii=False))


@dataclass(frozen=True)
class Edit:
    call: int
    name: str
    kind: str
    was: str
    typed: str

    @property
    def value(self) -> Any:
        if MASK in self.typed:
            raise InputError(f"{self.name} has a masked part; type the whole value")
        if self.kind == "amount":  # as the page shows it, or as it is typed
            return _THOUSANDS.sub("", self.typed.strip())
        return self.typed if self.kind == "text" else _parsed(self.name, self.typed)


def typed_edits(form: Form) -> list[Edit]:
    """Only what was changed, so that the rest keeps its origin and no mask becomes a value."""
    fields = ((_FIELD.fullmatch(key), text) for key, text in form.items())
    edits = (
        Edit(int(key[2]), key[3], key[1], form.get(f"was.{key[2]}.{key[3]}", ""), text)
        for key, text in fields
        if key
    )
    return [each for each in edits if each.typed != each.was]


async def send(run: RunHandle, by: str, form: Form) -> None:
    subject, note = form.get("subject", ""), form.get("note", "").strip()
    edits = typed_edits(form)
    if edits and form.get("do") in ("approve", "send_back"):
        raise InputError("you have changed a value and not saved it. Save it, or put it back")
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
            if len(calls := {each.call for each in edits}) != 1:
                raise InputError("change one call at a time" if calls else "nothing was changed")
            arguments = {each.name: each.value for each in edits}
            await run.revise(subject, by=by, note=note, arguments=arguments, call=calls.pop())
        case "stop":
            await run.stop(by=by, note=note, freeze=subject)
        case "reveal":
            await run.reveal(by=by)
        case "resume":
            more = {name: _number(form, name, kind) for name, kind in _BUDGETS.items()}
            await run.resume(by=by, note=note, freeze=subject, **more)
        case "arrived" | "not_arrived" as outcome:
            is_delivered = outcome == "arrived"
            typed = {k[7:]: v for k, v in form.items() if k.startswith("result.") and is_delivered}
            result = {
                name: text if form.get(f"kind.{name}") == "text" else _parsed(name, text)
                for name, text in typed.items()
                if text
            }
            await run.reconcile(subject, by=by, delivered=is_delivered, result=result or None)
        case _:
            raise InputError("the form names no decision")


def _parsed(name: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f'{name} has to be JSON, such as 3, true or ["a", "b"]') from None


def _number(form: Form, name: str, kind: type[Any]) -> Any:
    try:
        return kind(_THOUSANDS.sub("", form.get(name, "").strip()) or 0)
    except (ValueError, ArithmeticError):
        raise InputError(f"that has to be a {'whole ' if kind is int else ''}number") from None
