"""Telling people, by a Slack-compatible webhook, that a run waits for them. Once per notice."""

import html
import json
import urllib.error
import urllib.request
from datetime import datetime

from sqlalchemy import Connection

from stategate.engine.step import Step
from stategate.gate.events import Noticed
from stategate.gate.needs import Wait
from stategate.ledger import outbox
from stategate.ledger.outbox import NOT_SENT
from stategate.text import masked

ATTEMPTS = 3
_OPENINGS = {"asked": "", "reminded": "Reminder: ", "escalated": "Escalated: "}


def due_notice(step: Step, wait: Wait) -> str | None:
    due = (kind for kind, at in _unsent(step, wait).items() if at <= step.run.now)
    return next(due, None)


def next_notice_at(step: Step, wait: Wait) -> datetime | None:
    return min(_unsent(step, wait).values(), default=None)


def notify(step: Step, wait: Wait, kind: str) -> Noticed:
    run, key = step.run, f"{wait.subject}:{kind}"
    row = f"{run.id}:notice:{key}"

    def claim(connection: Connection) -> outbox.Delivery:
        outbox.enqueue(connection, row, run.id, "notice", {}, run.now)
        return outbox.claim(connection, row, run.now)

    claimed = step.database.write(claim)
    if claimed.status != "pending" or (claimed.attempts and claimed.detail != NOT_SENT):
        return Noticed(key=key)
    error, maybe_sent = _post(str(step.deployment.webhook), _OPENINGS[kind] + _text(step, wait))
    if error and not maybe_sent and claimed.attempts + 1 < ATTEMPTS:
        step.database.write(lambda c: outbox.mark(c, row, "pending", NOT_SENT, run.now))
        raise ConnectionError(f"the webhook failed: {error}")
    step.database.write(
        lambda c: outbox.mark(c, row, "failed" if error else "delivered", error, run.now)
    )
    return Noticed(key=key, error=error)


def _unsent(step: Step, wait: Wait) -> dict[str, datetime]:
    run = step.run
    asked = run.request.asked if run.request and wait.signal == "approve" else None
    if not step.deployment.webhook or wait.signal == "say" or (asked and asked.confirmation):
        return {}
    times: dict[str, datetime | None] = {"asked": run.now}
    if asked:
        times |= {"reminded": asked.remind_at, "escalated": asked.escalate_at}
    return {k: at for k, at in times.items() if at and f"{wait.subject}:{k}" not in run.noticed}


def _text(step: Step, wait: Wait) -> str:
    run = step.run
    if wait.signal == "approve" and run.request:
        asked = run.request.asked
        what = f"needs approval of request {asked.id}: {asked.summary} ({'; '.join(asked.reasons)})"
    elif run.frozen:
        what = f"is frozen: {run.frozen.reason}"
    else:
        what = f"does not know whether effect {wait.subject} was delivered"
    return str(masked(f"{run.started.workflow_id} {what}", run.secrets))


def _post(url: str, text: str) -> tuple[str, bool]:
    """The failure, if any, without the URL, which is a secret; and whether it may have arrived."""
    # Slack reads <...> as links and mentions, even with Markdown off.
    body = json.dumps({"text": html.escape(text, quote=False), "mrkdwn": False}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    try:
        urllib.request.urlopen(request, timeout=10).close()
    except urllib.error.HTTPError as error:
        error.close()
        return f"HTTP {error.code}", False
    except urllib.error.URLError as error:
        return type(error.reason).__name__, False
    except Exception as error:
        return type(error).__name__, True
    return "", True
