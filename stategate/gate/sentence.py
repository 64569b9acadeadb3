"""What a request asks, in one sentence. Nothing in it is the model's prose."""

import re
from typing import Any

from stategate.gate.events import Allowed
from stategate.gate.run import Known, Run
from stategate.gate.way import shown_calls
from stategate.graph.rules import Rules
from stategate.graph.sentences import is_prose, parts_of
from stategate.graph.tools import ToolInfo
from stategate.jsondata import Json
from stategate.masking import Mask
from stategate.text import clip

_AMOUNT = re.compile(r"(-?[1-9]\d*)(\.\d\d)")
_MOST = 3  # calls


def sentence(rules: Rules, run: Run, mask: Mask) -> str:
    told = [text for _, text in sentences(rules, run, mask)]
    more = [f"and {len(told) - _MOST:,} more"] if told[_MOST:] else []
    return clip("; ".join([*told[:_MOST], *more]) or label(run.state.lower()), 600)


def sentences(rules: Rules, run: Run, mask: Mask) -> list[tuple[Allowed, str]]:
    """Each call that is put into words, with its words."""
    staged = zip(shown_calls(rules, run.staged), (each.facts for each in run.staged), strict=True)
    calls = [*staged] or [(call, run.facts) for call in [run.last] if call]
    known = [(rules.tools[c.tool], c, facts) for c, facts in calls if c.tool in rules.tools]
    # Code's own calls follow from those before, so they need no words unless they have some.
    return [
        (c, _declared(info, mask(c.arguments), facts, mask) or _default(info, mask(c.arguments)))
        for info, c, facts in known
        if info.tool.reads_as or (info.tool.reads_as is None and not c.follows)
    ] or [(c, _default(info, mask(c.arguments))) for info, c, _ in known]


def done_as(rules: Rules, run: Run) -> str:
    tools = (rules.tools[x.call.tool].tool for x in run.staged if x.call.tool in rules.tools)
    return next((each.done_as for each in tools if each.done_as), "done")


def readable(value: Any) -> str:
    """A value for people: on one line, and an amount with its thousands set apart."""
    if isinstance(value, bool) or value is None:
        return {True: "yes", False: "no", None: "none"}[value]
    if isinstance(value, list | tuple):
        return ", ".join(map(readable, value))
    if isinstance(value, dict):
        return ", ".join(f"{words(name)} {readable(each)}" for name, each in value.items())
    amount = _AMOUNT.fullmatch(str(value)[:40])
    return f"{int(amount[1]):,}{amount[2]}" if amount else " ".join(str(value).split())


def words(name: str) -> str:
    """`order_id` as "order"."""
    return name.removesuffix("_id").replace("_", " ")


def label(name: str) -> str:
    return words(name)[:1].upper() + words(name)[1:]


def _declared(info: ToolInfo, arguments: Json, facts: dict[str, Known], mask: Mask) -> str:
    """Empty if a value is lacking."""
    text = ""
    for plain, name in parts_of(info.tool.reads_as or ""):
        text += plain
        if name is not None:
            fact, _, field = name.rpartition(".")
            values = arguments if not fact else facts[fact].value if fact in facts else {}
            if (value := values.get(field)) in (None, ""):
                return ""
            text += _quoted(
                mask(value) if fact else value, is_chosen=field in info.free and not fact
            )
    return text


def _default(info: ToolInfo, arguments: Json) -> str:
    checked = (
        f"{words(name)} {_quoted(value, is_chosen=name in info.free)}"
        for name, value in arguments.items()
        if not is_prose(info, name)
    )
    return f"{label(info.name)}: {', '.join(checked)}".removesuffix(": ")


def _quoted(value: Any, *, is_chosen: bool) -> str:
    """Words that the model chose must not pass for the sentence's own."""
    text = clip(readable(value), 80)
    is_phrase = is_chosen and isinstance(value, str) and " " in text
    return "“{}”".format(re.sub("[“”]", '"', text)) if is_phrase else text
