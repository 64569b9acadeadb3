"""Telling people, by a Slack-compatible webhook, that a run waits for them.

A notice that fails is a step like any other, so answers are heard until it is tried again.
"""

import html
import json
import re
import urllib.error
import urllib.request
from datetime import datetime, timedelta

from sqlalchemy import Connection

from stategate.engine.step import Step
from stategate.gate.events import Noticed
from stategate.gate.needs import Wait
from stategate.ledger import outbox
from stategate.masking import masked
from stategate.models.errors import retry_after
from stategate.text import inert

_OPENINGS = {"asked": "", "reminded": "Reminder: ", "escalated": "Escalated: "}
_LONGEST_PAUSE = 3600  # seconds
_SCHEME = re.compile(r"(?<=\w):(?=//)|(?<=www)\.", re.IGNORECASE)


def due_notice(step: Step, wait: Wait) -> str | None:
    if wait.until and wait.until <= step.deployment.clock():  # the run's own may lag, for an answer
        return None
    due = (kind for kind, at in _unsent(step, wait).items() if at <= step.run.now)
    return next(due, None)


def next_notice_at(step: Step, wait: Wait) -> datetime | None:
    return min(_unsent(step, wait).values(), default=None)


def notify(step: Step, wait: Wait, kind: str) -> Noticed:
    run, key = step.run, f"{wait.subject}:{kind}"
    row = f"{run.id}:notice:{key}"

    def claim(connection: Connection) -> outbox.Delivery:
        outbox.enqueue(connection, row, run.id, "notice", {}, run.now)
        return outbox.claim(connection, row, run.now, repeats=True)

    if step.database.write(claim).status != "pending":  # sent by an attempt that was not written
        return Noticed(key=key)
    error, asked_for = _post(str(step.deployment.webhook), _OPENINGS[kind] + _text(step, wait))
    if not error:
        step.database.write(lambda c: outbox.mark(c, row, "delivered", "", run.now))
        return Noticed(key=key)
    pause = min(step.deployment.timing.backoff / 8 * 2 ** len(run.unnoticed), _LONGEST_PAUSE)
    return Noticed(
        key=key, error=error, retry_at=run.now + timedelta(seconds=max(pause, asked_for))
    )


def _unsent(step: Step, wait: Wait) -> dict[str, datetime]:
    run = step.run
    asked = run.request.asked if run.request and wait.signal == "approve" else None
    if not (step.deployment.webhook and wait.is_for_decision) or (asked and asked.confirmation):
        return {}
    times: dict[str, datetime | None] = {"asked": run.now}
    if asked:
        times |= {"reminded": asked.remind_at, "escalated": asked.escalate_at}
    earliest = (run.unnoticed and run.unnoticed[-1].retry_at) or run.now
    return {
        kind: max(at, earliest)
        for kind, at in times.items()
        if at and f"{wait.subject}:{kind}" not in run.noticed
    }


def _text(step: Step, wait: Wait) -> str:
    run, name = step.run, step.run.started.workflow_id
    if wait.signal == "approve" and run.request:
        asked = run.request.asked
        why = "; ".join(asked.reasons)
        what = f"{asked.headline}\n{name} needs approval of request {asked.id} ({why})"
    elif run.frozen:
        what = f"{name} is frozen: {run.frozen.reason}"
    else:
        what = f"{name} does not know whether effect {wait.subject} was delivered"
    # An address from outside is no link: somebody might follow it before they have decided.
    text = _SCHEME.sub(r"[\g<0>]", inert(masked(what, run.secrets)))
    return "\n".join(filter(None, (text, step.deployment.link_to(run))))


def _post(url: str, text: str) -> tuple[str, float]:
    """The failure, if any, without the URL, which is a secret; and the seconds to wait."""
    # Slack reads <...> as links and mentions even with Markdown off, and fetches links by itself.
    plain = dict.fromkeys(("mrkdwn", "unfurl_links", "unfurl_media"), False)
    body = json.dumps({"text": html.escape(text, quote=False), **plain}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    try:
        urllib.request.urlopen(request, timeout=10).close()
    except urllib.error.HTTPError as error:
        error.close()
        return f"HTTP {error.code}", retry_after(error.headers) or 0
    except Exception as error:
        return type(getattr(error, "reason", error)).__name__, 0
    return "", 0
