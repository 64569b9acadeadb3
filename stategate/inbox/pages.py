"""Rendering. Whatever a template prints is escaped, and masked if it belongs to a run."""

import json
from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup
from starlette.responses import HTMLResponse

from stategate.gate.origins import MODEL
from stategate.inbox.case import columns_of
from stategate.text import clip, inert


def page(name: str, status: int = 200, **values: Any) -> HTMLResponse:
    defaults = {"visitor": None, "now": datetime.now(UTC)}
    return HTMLResponse(_TEMPLATES.get_template(f"{name}.html").render(defaults | values), status)


def _visible(value: Any) -> Any:
    return value if isinstance(value, Markup) else inert(value)


@pass_context
def _data(context: Context, value: Any) -> str:
    """A value of the page's run, as text."""
    value = context["case"].mask(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _span(seconds: float) -> str:
    """Rounded down, so that nobody counts on time that is not there."""
    hours, minutes = divmod(max(int(seconds // 60), 0), 60)
    if hours >= 24:
        return f"{hours // 24} d {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


_TEMPLATES = Environment(
    loader=PackageLoader("stategate.inbox"),
    autoescape=True,
    finalize=_visible,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"clip": clip, "data": _data, "sentence": _sentence, "span": _span}
_TEMPLATES.globals |= {"MODEL": MODEL, "columns_of": columns_of}
