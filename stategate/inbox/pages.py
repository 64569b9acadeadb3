"""Rendering. Whatever a template prints is escaped, and masked if it belongs to a run."""

import json
import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup
from starlette.responses import HTMLResponse

from stategate.gate.origins import MODEL
from stategate.gate.sentence import label, readable, words
from stategate.inbox import lists
from stategate.inbox.case import columns_of
from stategate.inbox.forms import typed_edits
from stategate.inbox.telling import DEEDS
from stategate.text import clip, inert


def compile_pages() -> None:
    """So that the first visitor does not wait for it."""
    for name in _TEMPLATES.list_templates():
        _TEMPLATES.get_template(name)


def page(name: str, status: int = 200, **values: Any) -> HTMLResponse:
    defaults = {"visitor": None, "note": "", "now": datetime.now(UTC)}
    return HTMLResponse(_TEMPLATES.get_template(f"{name}.html").render(defaults | values), status)


def _visible(value: Any) -> Any:
    return value if isinstance(value, Markup) else inert(value)


@pass_context
def _data(context: Context, value: Any, name: str = "") -> str:
    """A value of the page's run, as text. `name` is its field's or its column's."""
    value = context["case"].mask(value, name)
    if name.endswith("cents") and type(value) is int:
        return f"{Decimal(value).scaleb(-2):,}"
    if isinstance(value, str):
        return value if value.split() != [value] else readable(value)
    return json.dumps(value, ensure_ascii=False)


@pass_context
def _plainly(context: Context, text: str) -> str:
    """One of the gate's reasons, without the code's names, and with amounts as money."""
    rules = context["case"].rules if "case" in context else None
    if guard := re.match(r"(\w+) (holds|does not hold) for ", text):  # its values are code's names
        text = f"the rule “{guard[1].replace('_', ' ')}” {guard[2]}"
    text = re.sub(r"^the edit is refused: |^\w+_\w+: | \(\w+_\w+\)$", "", text)
    text = re.sub(
        r"\b\w+\b",
        lambda x: f"“{words(x[0])}”" if rules and "_" in x[0] and x[0] in rules.tools else x[0],
        text,
    )
    return _sentence(re.sub(r"(?<!\S)\d{4,12}\.\d\d\b", lambda amount: readable(amount[0]), text))


def _span(seconds: float) -> str:
    """Rounded down, so that nobody counts on time that is not there."""
    hours, minutes = divmod(max(int(seconds // 60), 0), 60)
    if hours >= 24:
        return f"{hours // 24} d {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def _sentence(text: str, stop: str = ".") -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix(stop)}{stop}"


_TEMPLATES = Environment(
    loader=PackageLoader("stategate.inbox"),
    autoescape=True,
    finalize=_visible,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"clip": clip, "data": _data, "sentence": _sentence, "span": _span}
_TEMPLATES.filters |= {"label": label, "plainly": _plainly}
_TEMPLATES.globals |= {"MODEL": MODEL, "columns_of": columns_of, "typed_edits": typed_edits}
_TEMPLATES.globals |= {"DEEDS": DEEDS, "KINDS": lists.KINDS, "VERDICTS": lists.VERDICTS}
