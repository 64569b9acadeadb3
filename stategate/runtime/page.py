"""A run's page in the Temporal Web UI, as Markdown. All text from outside stands in code spans."""

import json
import re
import shlex
from collections.abc import Iterator
from itertools import pairwise

from stategate.gate.awaited import awaited
from stategate.jsondata import Json
from stategate.text import UNSEEN, clip

_MOST = 20  # changes, effects, and columns of a change
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MORE: Json = {
    "hops": 8,
    "tokens": 50_000,
    "cost": "1.00",
    "value": "100.00",
}  # where a freeze suggests none


def page(workflow_id: str, status: Json, result: Json | None) -> str:
    return "\n".join(_lines(workflow_id, status, result))


def answer_command(workflow_id: str, status: Json) -> list[str]:
    """The words of the `stategate` command that the run waits for, if it waits for one."""
    if (answer := _answer(status)) is None:
        return []
    signal, fields = answer
    words = ["--by", "YOUR_NAME"]
    words += ["--key", "YOUR_KEY"] if status.get("signed") else []
    for name, value in fields.items():
        words += [f"--{name}"] if value is True else [f"--{name}", str(value)]
    return command_about(workflow_id, signal, *words)


def command_about(workflow_id: str, name: str, *options: str) -> list[str]:
    """An id that starts with a dash would be taken for an option."""
    if workflow_id.startswith("-"):
        return ["stategate", name, *options, "--", workflow_id]
    return ["stategate", name, workflow_id, *options]


def code(value: object, length: int = 300) -> str:
    """A code span that nothing in the text can close."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    words = UNSEEN.sub(" ", text).replace("`", "'").split()
    return f"`{clip(' '.join(words), length) or ' '}`"


def _lines(workflow_id: str, status: Json, result: Json | None) -> Iterator[str]:
    yield f"### {code(status['state'] or 'starting')}\n"
    if result:
        yield f"**{result['outcome']}**: {code(result['reason'], 600)}\n"
    if result and result["outcome"] == "incomplete":
        yield "It is listed by `stategate pending` until a person runs `stategate close`.\n"
    if stalled := status.get("stalled"):
        yield f"#### Stalled since {stalled['since'][:19]} UTC\n"
        yield f"{code(stalled['cause'], 600)}\n\nIt keeps trying, and goes on by itself.\n"
    if not status["state"]:
        return
    spent, limits = status["spent"], status["limits"]
    yield f"**Path:** {' → '.join(map(code, status['path'][-12:]))}\n"
    budgets = (f"{n} {spent[n]}" + ("" if of is None else f" of {of}") for n, of in limits.items())
    yield f"**Spent:** {' · '.join(budgets)} · strikes {spent['strikes']}\n"
    if status["doing"] == "commit":
        yield "**Committing.** The run waits here until the database says what happened.\n"
    is_callers_turn = status["doing"] == "wait" and not awaited(status)
    if status.get("proposer") and is_callers_turn:
        yield f"**Waiting for its caller,** who is offered {code(', '.join(status['offered']))}\n"
    if status.get("link") and (not result or result["outcome"] == "incomplete"):
        yield f"[Open it in the inbox](<{status['link']}>)\n"
    if error := status.get("notice_error"):
        yield f"**The notice has not been delivered yet:** {code(error)}\n"
    if status["pending"]:
        yield from _request(status["pending"])
    if freeze := status["freeze"]:
        yield f"#### Frozen\n\n{code(freeze['reason'])}\n"
    for effect in status["effects"]:
        label = "Undo of" if "undoes" in effect else "Effect"
        yield f"**{label}** {code(effect['tool'])}: {effect['status']}\n"
    if not result:
        yield from _commands(workflow_id, status)
    if status["denials"]:
        yield "#### Denials\n"
        yield from (f"- {code(each['rule'])} {code(each['reason'])}" for each in status["denials"])
    if status["ignored_signals"]:
        yield "\n#### Ignored signals\n"
        yield from (f"- {code(s['signal'])} {code(s['cause'])}" for s in status["ignored_signals"])


def _request(pending: Json) -> Iterator[str]:
    yield f"#### Request {code(pending['request'])} needs a person\n"
    yield f"{code(pending.get('sentence') or pending['summary'], 600)}\n"
    yield f"**Because:** {', '.join(map(code, pending['reasons'][:5]))}\n"
    changes, effects = pending["changes"], pending["effects"]
    listed = [f"call {code(pending['summary'], 600)}"] if pending.get("sentence") else []
    listed += [_change(each) for each in changes[:_MOST]]
    listed += (f"then {code(each['tool'])} {code(each['arguments'])}" for each in effects[:_MOST])
    listed += [f"output {code(pending['output'], 600)}"] if pending["output"] else []
    if unlisted := len(changes[_MOST:]) + len(effects[_MOST:]):
        listed.append(f"**and {unlisted} more:** see `stategate status`")
    yield "".join(f"- {each}\n" for each in listed)
    so_far = "".join(f", {code(name)}" for name in pending["approved_by"])
    count = f"{len(pending['approved_by'])} of {pending['needs']}"
    yield f"**Approvals:** {count}{so_far} · expires {pending['expires_at'][:16]} UTC\n"


def _change(change: Json) -> str:
    """As a list's item: the Web UI's column is too narrow for a table."""
    key, before, after = change["key"], change.get("before", {}), change.get("after", {})
    columns = [name for name in before | after if name not in key]
    fields = [
        f"{code(name)} {' → '.join(_value(s[name]) for s in (before, after) if name in s)}"
        for name in columns[:_MOST]
    ]
    fields += ["…"] if columns[_MOST:] else []
    row = f"**{change['op']}** {code(change['table'])} {' '.join(map(_value, key.values()))}"
    return f"{row}: {', '.join(fields)}" if fields else row


def _value(value: object) -> str:
    return code(value, 9 if _UUID.fullmatch(str(value)) else 60)


def _commands(workflow_id: str, status: Json) -> Iterator[str]:
    if (answer := _answer(status)) is None:
        return
    signal, fields = answer
    named = [f"--workflow-id={workflow_id}"] if workflow_id[:1] == "-" else ["-w", workflow_id]
    stock = ["temporal", "workflow", "signal", *named, "--name", signal]
    stock += ["--input", json.dumps({"by": "YOUR_NAME", **fields})]
    words = answer_command(workflow_id, status) if status["signed"] else stock
    starts = [0, *(n for n, word in enumerate(words) if word.startswith("--")), len(words)]
    command = " \\\n  ".join(shlex.join(words[a:b]) for a, b in pairwise(starts) if a < b)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", command))])
    yield f"**To {signal}:**\n\n{fence}\n{command}\n{fence}\n"


def _answer(status: Json) -> tuple[str, Json] | None:
    """The signal that the run waits for, with its payload but for the sender."""
    if (wait := awaited(status)) is None:
        return None
    if wait.signal == "resume":
        budget, more = status["freeze"]["budget"], status["freeze"].get("suggested")
        if budget not in _MORE:
            return "resume", {}
        return "resume", {budget: type(_MORE[budget])(more or _MORE[budget])}
    if wait.signal == "reconcile":
        return "reconcile", {"effect": wait.subject, "delivered": True}
    return "approve", {"request": wait.subject}
