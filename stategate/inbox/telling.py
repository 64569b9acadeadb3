"""What has happened to a run, in a supervisor's words."""

from typing import NamedTuple

from stategate.gate.wording import denial_plainly
from stategate.inbox.case import Case

DEEDS = {
    "approve": "approved {}",
    "reject": "rejected {}",
    "revise": "sent {} back",
    "edit": "edited {}",
    "resume": "resumed {}",
    "stop": "stopped {}",
    "reveal": "revealed its values",
    "arrived": "confirmed that {} arrived",
    "not_arrived": "reported that {} did not arrive",
    "close": "closed {}",
    "expire": "let {} expire",
}
_NEXT = {
    "resume": "It has run out of something since, and waits.",
    "reconcile": "It is not known whether it went through.",
    "approve": "A new request waits below.",
}


class Banner(NamedTuple):
    tone: str  # good, warn, bad or plain
    headline: str
    detail: str = ""  # it holds users' text


def banner(case: Case, visitor: str) -> Banner | None:
    last = next((x for x in reversed(case.answers) if x.did not in ("reveal", "expire")), None)
    who = "You" if last and last.by == visitor else last and last.by.title()
    deed = f"{who} {DEEDS[last.did].format('this')}" if last else ""
    if case.run.ended:
        tone, joint, what, detail = _ending(case, last.did if last else "")
        return Banner(tone, f"{deed}, {joint} {what}." if deed else f"{what.capitalize()}.", detail)
    if not last:
        return None
    if case.waits_for == "approve" and last.subject == case.subject:
        return Banner("plain", f"{deed}.", "It needs another approver.")
    if case.waits_for:
        return Banner(
            "plain" if case.waits_for == "approve" else "warn", f"{deed}.", _NEXT[case.waits_for]
        )
    has_committed = last.did == "approve" and case.run.listening_until and case.run.commits
    return Banner(
        "plain", f"{deed}.", "The conversation goes on." if has_committed else "It is under way."
    )


def _ending(case: Case, did: str) -> tuple[str, str, str, str]:
    run = case.run
    outcome, reason = (run.ended.outcome, run.ended.reason) if run.ended else ("", "")
    done = (run.last_asked and run.last_asked.done_as) or "done"
    if outcome == "incomplete":
        is_open = case.waits_for == "close"
        what = "it is half done, and needs somebody" if is_open else "it stays half done"
        return "bad" if is_open else "plain", "but" if is_open else "and", what, reason
    if outcome == "reversed":
        return "warn", "but", f"it was not {done}: it failed, and all was undone", reason
    # In a longer run, an earlier commit says nothing about the last request.
    asked = run.last_asked and run.last_asked.id
    is_ours = not asked or any(x.kind == "committed" and x.request == asked for x in case.events)
    if outcome == "completed" or (outcome == "committed" and is_ours):
        is_done = outcome == "committed" or did == "approve"
        return "good", "and", f"it was {done}" if is_done else "it has finished with no change", ""
    if did in ("reject", "stop"):
        return "plain", "and", f"it was not {done}", ""
    if outcome == "expired":
        return "warn", "but", f"time ran out, so it was not {done}", reason
    return "bad", "but", f"it was not {done}", denial_plainly(run.fatal) if run.fatal else reason
